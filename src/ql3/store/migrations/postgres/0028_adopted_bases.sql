-- What a source last gave an item, encrypted, since the digest of a short secret gives it away.
ALTER TABLE adoptions ADD COLUMN key_id TEXT COLLATE "C";
ALTER TABLE adoptions ADD COLUMN sealed TEXT COLLATE "C";
