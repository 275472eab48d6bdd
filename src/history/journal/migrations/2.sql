-- The branch that was checked out when the step ended, as in 'refs/heads/main'.
ALTER TABLE steps ADD COLUMN branch BLOB;
-- Whether the action could have written anywhere, as a command can.
ALTER TABLE steps ADD COLUMN is_command INTEGER NOT NULL DEFAULT 0;
UPDATE steps SET is_command = 1 WHERE id IN (SELECT step FROM changes WHERE doubt != 0);

-- The path of which the new content may be a copy.
ALTER TABLE changes ADD COLUMN source BLOB;
-- Whether the content is a secret, which is never shown.
ALTER TABLE changes ADD COLUMN secret INTEGER NOT NULL DEFAULT 0;
-- Whether git wrote the file to follow HEAD or the stash.
ALTER TABLE changes ADD COLUMN follows_git INTEGER NOT NULL DEFAULT 0;

-- The changes that a rewind left in effect. `kept` marks those that the user chose to keep.
CREATE TABLE leftovers (
    change INTEGER NOT NULL REFERENCES changes ON DELETE CASCADE,
    rewind INTEGER NOT NULL,
    kept INTEGER NOT NULL,
    PRIMARY KEY (change, rewind)
) WITHOUT ROWID;

-- The commits that a step made, as opposed to those that it fetched or checked out.
CREATE TABLE commits (step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE, id TEXT NOT NULL);
CREATE INDEX commits_by_step ON commits (step);

-- The last step that the project's snapshot takes into account.
INSERT INTO meta SELECT 'scanned', value FROM meta WHERE key = 'last_id';
