-- Finds the model that a conversation was last sent to without reading all its entries.
CREATE INDEX models_by_conversation ON entries (conversation) WHERE entry LIKE '{"type":"model"%';
