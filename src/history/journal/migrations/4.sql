-- Whether `source` held the same content as `path` when the step ended.
ALTER TABLE changes ADD COLUMN equals_source INTEGER NOT NULL DEFAULT 0;
