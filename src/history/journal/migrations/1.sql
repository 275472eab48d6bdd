-- Counters: born, last_id, generation, swept_size.
CREATE TABLE meta (key TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE blobs (hash BLOB NOT NULL UNIQUE, bytes BLOB NOT NULL);

-- Two snapshots: the project's latest (shelf 0) and an open file-tool step's targets (shelf 1).
CREATE TABLE listings (
    shelf INTEGER NOT NULL,
    folder BLOB NOT NULL,
    entries BLOB NOT NULL,
    UNIQUE (shelf, folder)
);

-- `open` is the intent of a step that has not finished: 'tree', 'paths' or 'rewind'.
CREATE TABLE steps (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    turn INTEGER NOT NULL,
    label TEXT NOT NULL,
    is_rewind INTEGER NOT NULL,
    undoes INTEGER,
    process INTEGER NOT NULL,
    open TEXT
);
CREATE INDEX steps_by_conversation ON steps (conversation);
CREATE INDEX open_steps ON steps (open) WHERE open IS NOT NULL;

-- `implied` marks a folder that came or went with the paths below it.
CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE,
    path BLOB NOT NULL,
    before BLOB NOT NULL,
    after BLOB NOT NULL,
    doubt INTEGER NOT NULL,
    implied INTEGER NOT NULL,
    UNIQUE (step, path)
);

-- A change is in effect from its step on, until a rewind says otherwise.
CREATE TABLE flips (
    change INTEGER NOT NULL REFERENCES changes ON DELETE CASCADE,
    rewind INTEGER NOT NULL,
    in_effect INTEGER NOT NULL,
    PRIMARY KEY (change, rewind)
) WITHOUT ROWID;
CREATE INDEX flips_by_rewind ON flips (rewind);

CREATE TABLE gaps (
    step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE,
    path BLOB,
    reason INTEGER NOT NULL
);
CREATE INDEX gaps_by_step ON gaps (step);

-- What the open step said that it would write.
CREATE TABLE expected (path BLOB PRIMARY KEY, hash BLOB NOT NULL);

-- Marks of the conversation before `mark` can no longer be reached in full.
CREATE TABLE evicted (conversation TEXT PRIMARY KEY, mark INTEGER NOT NULL);

INSERT INTO meta
SELECT column1, CAST(unixepoch('subsec') * 1000000 AS INTEGER)
FROM (VALUES ('born'), ('last_id'), ('generation'));
INSERT INTO meta VALUES ('swept_size', 0);
