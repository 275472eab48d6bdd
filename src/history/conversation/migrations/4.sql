-- The worktrees that Belay was opened in, each with the root of its repository's main checkout.
-- `origin` is the user's checkout that the worktree goes back to, if Belay made the worktree.
CREATE TABLE checkouts (path TEXT PRIMARY KEY, repository TEXT NOT NULL, origin TEXT);
