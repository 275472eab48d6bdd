-- The working folder that the conversation began in. It belongs to the project of that folder.
ALTER TABLE conversations ADD COLUMN folder TEXT;

-- The journal's step for the rewind, if it changed files.
ALTER TABLE rewinds ADD COLUMN step INTEGER;
-- Set while the rewind is under way, and so for good if it was killed.
ALTER TABLE rewinds ADD COLUMN unfinished INTEGER NOT NULL DEFAULT 0;
-- The turn that it takes back, if it takes back just one.
ALTER TABLE rewinds ADD COLUMN turn INTEGER;
