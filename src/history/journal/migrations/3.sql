-- The model or agent whose call the step was, as users know it.
ALTER TABLE steps ADD COLUMN author TEXT;
-- Whether the step is a rewind of one turn or step alone.
ALTER TABLE steps ADD COLUMN is_partial INTEGER NOT NULL DEFAULT 0;

-- What a scan found changed, and no step explains. `time` is in microseconds, like a step's id.
CREATE TABLE edits (time INTEGER NOT NULL, path BLOB NOT NULL, before BLOB NOT NULL, after BLOB NOT NULL);
CREATE INDEX edits_by_path ON edits (path);

-- Each run of the check. `time` is when it ended.
CREATE TABLE checks (
    time INTEGER NOT NULL,
    conversation TEXT NOT NULL,
    turn INTEGER NOT NULL,
    command TEXT NOT NULL,
    passed INTEGER NOT NULL
);
