-- Credentials, their secrets, and who may use them.

CREATE TABLE ces.credential_config (
    name text COLLATE "C" PRIMARY KEY,
    kind text NOT NULL,
    user_name text,
    mechanism text,
    tenant_id text,
    client_id text,
    host text,
    hub text,
    is_emulator boolean NOT NULL,
    certificate text,
    ca_certificate text,
    tls boolean NOT NULL,
    secret_id uuid NOT NULL,
    token_url text,
    token_url_by_superuser boolean,
    scope text,
    extensions text[]
);
COMMENT ON TABLE ces.credential_config IS 'storage for ces.credentials';
SELECT pg_extension_config_dump('ces.credential_config', '');
GRANT SELECT ON ces.credential_config TO pg_database_owner;

-- A dump has neither of the next two tables, so a restored credential has no secret, owner or grants.
-- Row security with no policy keeps pg_read_all_data out.  That role could still read the column's
-- statistics or a TOAST table, so it has neither.  pg_repack fails on such a table once VACUUM FULL has
-- rewritten it, and skips one that has no primary key.
CREATE TABLE ces.credential_secret (
    secret_id uuid CHECK (secret_id IS NOT NULL),
    owner oid NOT NULL,
    sealed bytea NOT NULL
);
CREATE UNIQUE INDEX credential_secret_pkey ON ces.credential_secret (secret_id);
ALTER TABLE ces.credential_secret REPLICA IDENTITY FULL, ENABLE ROW LEVEL SECURITY,
    ALTER sealed SET STATISTICS 0, ALTER sealed SET STORAGE PLAIN;
COMMENT ON TABLE ces.credential_secret IS 'each credential''s owner and encrypted secret';

CREATE TABLE ces.credential_grant (
    name text COLLATE "C",
    grantee oid,
    brokers text[] NOT NULL,
    PRIMARY KEY (name, grantee)
);
ALTER TABLE ces.credential_grant ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE ces.credential_grant IS 'storage for ces.credential_grants';

-- The key that encrypts secrets; see credential_seal.c.  It must reach a physical standby, so it is in
-- a logged table, which a publication can read.  But its type has no cast, no operator, and output
-- functions that show nothing.  The row is written while the table is still unlogged, so that a
-- subscriber, which may lack the table, is sent no change.
CREATE TYPE ces_internal.hidden;
CREATE FUNCTION ces_internal.hidden_in(cstring) RETURNS ces_internal.hidden
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_empty_bytes';
CREATE FUNCTION ces_internal.hidden_out(ces_internal.hidden) RETURNS cstring
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_hidden_out';
CREATE FUNCTION ces_internal.hidden_recv(internal) RETURNS ces_internal.hidden
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_empty_bytes';
CREATE FUNCTION ces_internal.hidden_send(ces_internal.hidden) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_empty_bytes';
CREATE TYPE ces_internal.hidden (INPUT = ces_internal.hidden_in, OUTPUT = ces_internal.hidden_out,
                                 RECEIVE = ces_internal.hidden_recv, SEND = ces_internal.hidden_send);

CREATE UNLOGGED TABLE ces.credential_key (key ces_internal.hidden NOT NULL);
CREATE CAST (bytea AS ces_internal.hidden) WITHOUT FUNCTION;
INSERT INTO ces.credential_key
SELECT (sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())))::ces_internal.hidden;
DROP CAST (bytea AS ces_internal.hidden);
ALTER TABLE ces.credential_key SET LOGGED, REPLICA IDENTITY FULL, ENABLE ROW LEVEL SECURITY;

-- Column masks read the key inside a decoding callback.
ALTER TABLE ces.credential_key SET (user_catalog_table = true);
COMMENT ON TABLE ces.credential_key IS 'the key that encrypts secrets';
