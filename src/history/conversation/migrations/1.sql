CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    title TEXT NOT NULL,
    system TEXT NOT NULL,
    updated INTEGER NOT NULL,
    head INTEGER,
    moves INTEGER NOT NULL DEFAULT 0,
    budget TEXT,
    run_plan TEXT,
    unfinished TEXT
);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    parent INTEGER,
    time INTEGER NOT NULL,
    entry TEXT NOT NULL
);
CREATE INDEX entries_by_conversation ON entries (conversation);
CREATE TABLE rewinds (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    mark TEXT NOT NULL,
    old_head INTEGER
);
CREATE TABLE projects (identity TEXT PRIMARY KEY, path TEXT NOT NULL);
CREATE TABLE workspaces (project TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE usage (
    time INTEGER NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    cost REAL
);
CREATE INDEX usage_by_time ON usage (time);
