-- The primary key lets logical replication carry updates.
CREATE TABLE toolrack_schema (version bigint PRIMARY KEY);
INSERT INTO toolrack_schema VALUES (1);

-- "C" orders by bytes. The value is text, because jsonb would rewrite it.
CREATE TABLE toolrack_records (
    collection text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    group_name text COLLATE "C" NOT NULL,
    revision bigint NOT NULL,
    expires_at_ms bigint,
    value text NOT NULL,
    PRIMARY KEY (collection, key)
);
CREATE INDEX toolrack_records_by_group ON toolrack_records (collection, group_name, key);
CREATE INDEX toolrack_records_by_expiry ON toolrack_records (expires_at_ms)
    WHERE expires_at_ms IS NOT NULL;
