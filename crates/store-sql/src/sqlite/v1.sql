CREATE TABLE toolrack_schema (version INTEGER NOT NULL) STRICT;
INSERT INTO toolrack_schema VALUES (1);

CREATE TABLE toolrack_records (
    collection TEXT NOT NULL,
    key TEXT NOT NULL,
    group_name TEXT NOT NULL,
    revision INTEGER NOT NULL,
    expires_at_ms INTEGER,
    value TEXT NOT NULL,
    PRIMARY KEY (collection, key)
) STRICT;
CREATE INDEX toolrack_records_by_group ON toolrack_records (collection, group_name, key);
CREATE INDEX toolrack_records_by_expiry ON toolrack_records (expires_at_ms)
    WHERE expires_at_ms IS NOT NULL;
