-- What each path held when the worktree was made. While its `stamp` is the same, it still does.
CREATE TABLE paths (
    name BLOB PRIMARY KEY,
    state BLOB NOT NULL,
    stamp TEXT,
    is_ignored INTEGER NOT NULL
) WITHOUT ROWID;
-- The text files among them that the worktree's first commit does not hold.
CREATE TABLE contents (hash BLOB PRIMARY KEY, bytes BLOB NOT NULL);
-- Later starts of single paths. Each holds for as long as the change of `step` is in effect, in the
-- worktree's own journal or in the project's.
CREATE TABLE advances (
    id INTEGER PRIMARY KEY,
    in_worktree INTEGER NOT NULL,
    step INTEGER NOT NULL,
    name BLOB NOT NULL,
    state BLOB NOT NULL
);
