-- The changes to tables since 1.0; see README.md.  Add new ones at the end.

-- Keys that pg_repack does not accept, so that it skips these tables.
ALTER TABLE ces.epoch DROP CONSTRAINT epoch_pkey, REPLICA IDENTITY FULL;
ALTER TABLE ces.epoch ALTER epoch DROP NOT NULL, ADD CHECK (epoch IS NOT NULL), ADD UNIQUE (feature, epoch);
ALTER TABLE ces.group_config DROP CONSTRAINT group_config_pkey, REPLICA IDENTITY FULL;
ALTER TABLE ces.group_config
    ALTER group_id DROP NOT NULL, ADD CHECK (group_id IS NOT NULL), ADD UNIQUE (group_id),
    ALTER name DROP NOT NULL, ADD CHECK (name IS NOT NULL);
ALTER TABLE ces.group_member DROP CONSTRAINT group_member_pkey, REPLICA IDENTITY FULL;
ALTER TABLE ces.group_member ALTER group_id DROP NOT NULL, ADD CHECK (group_id IS NOT NULL), ADD UNIQUE (relid, group_id);
ALTER TABLE ces.capture_feed DROP CONSTRAINT capture_feed_pkey, REPLICA IDENTITY FULL;
ALTER TABLE ces.capture_feed
    ALTER column_name DROP NOT NULL, ADD CHECK (column_name IS NOT NULL), ADD UNIQUE (source, change_table, column_name);
COMMENT ON TABLE ces.control IS 'carries messages to the workers through the log; always empty';

-- 1.0 let ALTER DEFAULT PRIVILEGES reach its objects.  We take those grants back from whatever holds
-- rows or settings, and from the schemas, but for the USAGE that everyone has.  begin.sql has hidden
-- the current role's rules under role 0.
DO $$
DECLARE
    o record;
BEGIN
    FOR o IN SELECT DISTINCT x.id, x.privileges, a.grantee
             FROM (SELECT oid, 'ALL ON TABLE ' || oid::regclass, relowner, relnamespace, 'r'
                   FROM pg_class
                   WHERE relkind = 'r' AND oid IN (SELECT id FROM ces_upgrade.members)
                      OR oid IN (SELECT change_table FROM ces.capture_instance) OR oid = 'ces.set_aside_events'::regclass
                   UNION ALL
                   SELECT oid, CASE nspname WHEN 'ces_internal' THEN 'ALL' ELSE 'CREATE' END || ' ON SCHEMA ' || nspname, nspowner, 0, 'n'
                   FROM pg_namespace WHERE nspname IN ('sys', 'cdc', 'ces', 'ces_internal')) AS x (id, privileges, owner, schema, kind)
             JOIN pg_default_acl AS d ON d.defaclobjtype::text = x.kind AND d.defaclnamespace IN (0, x.schema)
              AND coalesce(nullif(d.defaclrole, 0), (SELECT oid FROM pg_roles WHERE rolname = current_user)) = x.owner
             CROSS JOIN aclexplode(nullif(d.defaclacl, '{}')) AS a
             WHERE a.grantee NOT IN (x.owner, 'pg_database_owner'::regrole, 'pg_monitor'::regrole) LOOP
        EXECUTE format('REVOKE %s FROM %s CASCADE', o.privileges, coalesce(nullif(o.grantee, 0)::regrole::text, 'PUBLIC'));
        UPDATE ces_upgrade.changed_privileges AS p
        SET acl = ARRAY(SELECT item FROM unnest(p.acl) AS item
                        WHERE NOT EXISTS (SELECT FROM aclexplode(ARRAY[item]) WHERE o.grantee IN (grantee, grantor)))
        WHERE p.catalog = 'pg_class'::regclass AND p.id = o.id;
    END LOOP;
END $$;

ALTER TABLE ces.capture_instance ADD role_id regrole;
UPDATE ces.capture_instance AS i SET role_id = r.oid FROM pg_roles AS r WHERE r.rolname = i.role_name;
-- Columns are held by number as well as by name.
ALTER TABLE ces.group_member ADD former_columns text[], ADD hidden_numbers varbit, ADD filter_numbers smallint[];
ALTER TABLE ces.group_member
    ALTER former_columns SET STORAGE PLAIN, ALTER hidden_numbers SET STORAGE PLAIN, ALTER filter_numbers SET STORAGE PLAIN;
COMMENT ON COLUMN ces.group_member.former_columns IS 'the names that listed columns had before they were renamed or dropped';
COMMENT ON COLUMN ces.group_member.hidden_numbers IS 'a bit for each column number, set if the column is left out';
COMMENT ON COLUMN ces.group_member.filter_numbers IS 'the numbers of filter_columns';

-- A new key, as in auth/tables.sql, with the former one after it.  The old library cannot seal anew, so
-- here the secrets are only marked as being of version 0; see reseal_secrets().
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
SELECT (sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()))
        || int8send(a.last_value) || int8send(b.last_value))::ces_internal.hidden
FROM ces.credential_key_1 AS a, ces.credential_key_2 AS b;
DROP CAST (bytea AS ces_internal.hidden);
ALTER TABLE ces.credential_key SET LOGGED, REPLICA IDENTITY FULL, ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE ces.credential_key IS 'the key that encrypts secrets';
DROP SEQUENCE ces.credential_key_1, ces.credential_key_2;
UPDATE ces.credential_secret SET sealed = '\x00'::bytea || sealed;
ALTER TABLE ces.credential_secret DROP CONSTRAINT credential_secret_pkey;
ALTER TABLE ces.credential_secret ALTER secret_id DROP NOT NULL, ADD CHECK (secret_id IS NOT NULL), REPLICA IDENTITY FULL;
CREATE UNIQUE INDEX credential_secret_pkey ON ces.credential_secret (secret_id);
ALTER TABLE ces.tracker ADD topic text COLLATE "C", ADD topic_key text COLLATE "C";
CREATE INDEX tracker_topic ON ces.tracker (topic_key, topic);

CREATE TABLE ces.capture_overflow (
    change_table regclass,
    start_lsn bytea,
    command_id integer,
    operation integer,
    column_names text[] NOT NULL,
    column_types regtype[] NOT NULL,
    column_values text[] NOT NULL,
    PRIMARY KEY (change_table, start_lsn, command_id, operation)
);
COMMENT ON TABLE ces.capture_overflow IS 'change rows that their change tables would not take; the query functions return them';
SELECT pg_extension_config_dump('ces.capture_overflow', '');
GRANT SELECT ON ces.capture_overflow TO pg_database_owner;

CREATE TABLE ces.capture_bound (
    change_table regclass,
    is_end boolean,
    lsn bytea NOT NULL,
    PRIMARY KEY (change_table, is_end)
);
COMMENT ON TABLE ces.capture_bound IS 'where a capture instance took over in mid-transaction, and where its table was dropped';
SELECT pg_extension_config_dump('ces.capture_bound', '');
GRANT SELECT ON ces.capture_bound TO pg_database_owner;
ALTER TABLE ces.set_aside_request
    ADD scope text NOT NULL DEFAULT 'event', ADD relid regclass, ADD row_major pg_lsn, ADD row_minor bigint;

-- A flag may be a string, such as N'1'.
CREATE CAST (character AS ces.flag) WITH INOUT AS IMPLICIT;
CREATE CAST (varchar AS ces.flag) WITH INOUT AS IMPLICIT;
CREATE CAST (text AS ces.flag) WITH INOUT AS IMPLICIT;

ALTER TABLE ces.group_member ADD replica_identity text;
COMMENT ON COLUMN ces.group_member.replica_identity IS 'full or key; NULL means full';
ALTER TABLE ces.tracker ADD needs_full_identity boolean NOT NULL DEFAULT true;

ALTER TABLE ces.group_config ADD format_options text[];
-- A table that has had a snapshot is mirrored.
ALTER TABLE ces.group_member ADD mirrored boolean NOT NULL DEFAULT false;
UPDATE ces.group_member AS m SET mirrored = true FROM ces.snapshot_request AS r
WHERE (r.group_id, r.relid, r.table_id) = (m.group_id, m.relid::oid, m.table_id);
ALTER TABLE ces.snapshot_request ADD caused_by text;
ALTER TABLE ces.group_config ADD topic_options text[];

CREATE TABLE ces.naming_column (
    relid oid,
    number smallint,
    type regtype,
    PRIMARY KEY (relid, number, type)
);
COMMENT ON TABLE ces.naming_column IS 'the tracked columns that hold a type such as regclass';
ALTER TABLE ces.group_member
    ADD key_columns text[], ADD key_numbers smallint[], ADD key_is_given boolean,
    ADD masked_columns text[], ADD masks text[], ADD mask_numbers smallint[], ADD mask_secrets text[];
ALTER TABLE ces.group_member
    ALTER key_columns SET STORAGE PLAIN, ALTER key_numbers SET STORAGE PLAIN, ALTER masked_columns SET STORAGE PLAIN,
    ALTER masks SET STORAGE PLAIN, ALTER mask_numbers SET STORAGE PLAIN, ALTER mask_secrets SET STORAGE PLAIN;
COMMENT ON COLUMN ces.group_member.key_columns IS 'the columns of the record key; NULL for the primary key';
COMMENT ON COLUMN ces.group_member.key_is_given IS 'true if the user chose key_columns, and NULL if they are Debezium''s choice';
COMMENT ON COLUMN ces.group_member.masked_columns IS 'the present and former names of the masked columns; masks and mask_numbers have an element for each';
COMMENT ON COLUMN ces.group_member.mask_secrets IS 'the name of each secret that a mask hashes with, and then the sealed secret in hex';
ALTER TABLE ces.credential_key SET (user_catalog_table = true);
-- Who may get a table's rows through a group.
ALTER TABLE ces.group_config ADD chosen_by oid;
ALTER TABLE ces.group_config ADD schema_registry text, ADD schema_registry_credential text, ADD registry_by_superuser boolean;
ALTER TABLE ces.credential_config ADD token_url text, ADD token_url_by_superuser boolean, ADD scope text, ADD extensions text[];
ALTER TABLE ces.group_member ADD shared_with oid, ADD dropped_numbers varbit;
ALTER TABLE ces.set_aside_request ADD reader name;
COMMENT ON COLUMN ces.group_config.chosen_by IS 'the role that gave the destination, unless it was a superuser';
ALTER TABLE ces.group_member ALTER dropped_numbers SET STORAGE PLAIN;
COMMENT ON COLUMN ces.group_member.shared_with IS 'the group''s chosen_by, if that role could not read the table when it was added';
COMMENT ON COLUMN ces.group_member.dropped_numbers IS 'a bit for each column number, set if the column has been dropped';
COMMENT ON COLUMN ces.set_aside_request.reader IS 'the role that may see the records once the table is gone';
ALTER TABLE ces.set_aside_record ALTER key SET STATISTICS 0, ALTER value SET STATISTICS 0;
ALTER TABLE ces.capture_overflow ALTER column_values SET STATISTICS 0;
DELETE FROM pg_statistic WHERE starelid = 'ces.set_aside_record'::regclass;

-- ALTER DEFAULT PRIVILEGES reached 1.0's routines too.  1.0 never touched the privileges of caller(), so
-- those are what each routine began with, even if the rule is gone by now.
DO $$
DECLARE
    born ces_upgrade.former_members := (SELECT m FROM ces_upgrade.former_members AS m WHERE is_internal AND name = 'caller');
    is_closed boolean := NOT EXISTS (SELECT FROM aclexplode(nullif(coalesce(born.acl, born.default_acl), '{}')) WHERE grantee = 0);
    routine regprocedure;
    loser regrole;
BEGIN
    UPDATE ces_upgrade.changed_privileges SET acl = acl || makeaclitem(0, owner, 'EXECUTE', false)
    WHERE is_closed AND catalog = 'pg_proc'::regclass AND name NOT IN ('emit', 'check_setup')
      AND NOT acl @> makeaclitem(0, owner, 'EXECUTE', false);
    FOR routine IN SELECT oid FROM pg_proc
                   WHERE is_closed AND (pronamespace = 'ces'::regnamespace AND proname IN ('flag', 'flag_in', 'flag_out')
                                        OR pronamespace = 'cdc'::regnamespace AND proname ~ '^fn_cdc_get_(all|net)_changes_') LOOP
        CALL ces_upgrade.set_privileges('pg_proc', routine, born.owner, NULL);
    END LOOP;

    -- These two are not for everyone.
    FOR loser IN SELECT a.grantee FROM aclexplode(nullif(born.acl, '{}')) AS a
                   WHERE a.grantee NOT IN (0, born.owner, 'pg_database_owner'::regrole, 'pg_monitor'::regrole) LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION ces.emit, ces.check_setup FROM %s CASCADE', loser);
        UPDATE ces_upgrade.changed_privileges
        SET acl = ARRAY(SELECT item FROM unnest(acl) AS item
                        WHERE NOT EXISTS (SELECT FROM aclexplode(ARRAY[item]) AS a WHERE loser IN (a.grantee, a.grantor)))
        WHERE catalog = 'pg_proc'::regclass AND name IN ('emit', 'check_setup');
    END LOOP;
END $$;

ALTER TABLE ces.snapshot_request
    ADD exact boolean NOT NULL DEFAULT false, ADD replaces_changes_from pg_lsn,
    ADD row_filter text, ADD filter_columns text[], ADD filter_numbers smallint[];
ALTER TABLE ces.snapshot_cursor
    ADD table_id uuid, ADD start_lsn pg_lsn, ADD halt_lsn pg_lsn, ADD definition bigint, ADD files oid[];

CREATE TABLE ces.snapshot_halt (
    group_id uuid PRIMARY KEY,
    lsn pg_lsn NOT NULL,
    halted_at timestamptz NOT NULL,
    max_record_bytes bigint NOT NULL,
    view_xmin xid NOT NULL,
    view bytea NOT NULL
);
COMMENT ON TABLE ces.snapshot_halt IS 'the moment at which a stream group stands while its exact snapshots are sent';

CREATE TABLE ces.interruption (
    group_id uuid,
    relid oid,
    lsn pg_lsn,
    table_id uuid NOT NULL,
    transaction_id xid8 NOT NULL,
    awaited_from pg_lsn,
    PRIMARY KEY (group_id, relid, lsn)
);
COMMENT ON TABLE ces.interruption IS 'where a table left its stream group or gave up a snapshot, until the workers are past it';

CREATE TABLE ces.group_pattern (
    group_id uuid,
    pattern text COLLATE "C",
    ordinal integer NOT NULL,
    specificity integer NOT NULL,
    leaves_out boolean NOT NULL,
    settings jsonb NOT NULL,
    author name NOT NULL,
    search_path name[] NOT NULL,
    PRIMARY KEY (group_id, pattern)
);
COMMENT ON TABLE ces.group_pattern IS 'storage for ces.stream_patterns';

CREATE TABLE ces.pattern_table (
    relid regclass,
    group_id uuid NOT NULL,
    name text,
    state text NOT NULL,
    pattern text COLLATE "C",
    settings jsonb,
    inherited jsonb,
    gap_id uuid,
    UNIQUE (relid, group_id)
);
ALTER TABLE ces.pattern_table REPLICA IDENTITY FULL;
CREATE INDEX pattern_table_name ON ces.pattern_table (group_id, name);
COMMENT ON TABLE ces.pattern_table IS 'the tables that came into a stream group by a pattern, or that its patterns must treat specially';

SELECT pg_extension_config_dump('ces.group_pattern', '');
SELECT pg_extension_config_dump('ces.pattern_table', '');
GRANT SELECT ON ces.group_pattern, ces.pattern_table TO pg_database_owner;

ALTER TABLE ces.group_config ADD transactional_id text;

-- Only the workers write these two, and only for exactly-once delivery.  They are not dumped.
CREATE TABLE ces.server_start (
    token bigint PRIMARY KEY,
    number bigint NOT NULL,
    start_lsn pg_lsn NOT NULL
);
COMMENT ON TABLE ces.server_start IS 'each start of this server and of those it descends from, and where the WAL then ended';

CREATE TABLE ces.destination_claim (
    group_id uuid PRIMARY KEY,
    transactional_id text NOT NULL,
    brokers text NOT NULL
);
COMMENT ON TABLE ces.destination_claim IS 'where each exactly-once stream group has stored its position';

-- These two have rows only from ces.prepare_upgrade() to ces.finish_upgrade().  They are not dumped.
CREATE TABLE ces.watch (
    run_id uuid NOT NULL,
    name text,
    relid oid,
    object_name text,
    fingerprint jsonb
);
ALTER TABLE ces.watch REPLICA IDENTITY FULL;
COMMENT ON TABLE ces.watch IS 'the runs that are prepared for an upgrade, and their tables as they then were';

CREATE TABLE ces.watched_write (
    relid oid NOT NULL,
    group_id uuid
);
ALTER TABLE ces.watched_write REPLICA IDENTITY FULL;
CREATE INDEX watched_write_relid ON ces.watched_write (relid);
COMMENT ON TABLE ces.watched_write IS 'the tables that were written, and the groups that were emitted to, during an upgrade';
