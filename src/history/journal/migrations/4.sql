-- A hash that tells whether `source` has changed since the step.
ALTER TABLE changes ADD COLUMN source_version BLOB;
