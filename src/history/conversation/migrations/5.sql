-- The names that the user has given to checkpoints. `checkpoint` is an id as users write it.
CREATE TABLE checkpoint_names (
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    checkpoint TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    UNIQUE (conversation, name)
);
