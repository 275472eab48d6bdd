-- The files that a change packed into an archive. `version` is like `changes.source_version`.
CREATE TABLE members (
    change INTEGER NOT NULL REFERENCES changes ON DELETE CASCADE,
    path BLOB NOT NULL,
    version BLOB
);
CREATE INDEX members_by_change ON members (change);
