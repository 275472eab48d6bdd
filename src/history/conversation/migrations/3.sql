-- A reply that is still arriving is now kept in the turn log. One that a kill left here becomes an entry.
INSERT INTO entries (conversation, parent, time, entry)
SELECT id, head, updated, json_object('type', 'reply', 'reply', json_object('text', unfinished), 'usage', NULL)
FROM conversations WHERE unfinished IS NOT NULL;
UPDATE conversations
SET head = (SELECT max(id) FROM entries WHERE conversation = conversations.id), unfinished = NULL
WHERE unfinished IS NOT NULL;
