-- Stream groups, their tables, and the events that were set aside.
--
-- Readers see the first two tables as they were when each change was written, which rules out
-- toasted values, TRUNCATE and ON CONFLICT.

CREATE TABLE ces.group_config (
    group_id uuid UNIQUE CHECK (group_id IS NOT NULL),
    name text UNIQUE CHECK (name IS NOT NULL),
    revision integer NOT NULL,
    destination_type text NOT NULL,
    destination_location text NOT NULL,
    brokers text NOT NULL,
    topic text NOT NULL,
    credential text,
    client_options text[],
    max_message_size_kb integer NOT NULL,
    partition_scheme integer NOT NULL,
    partition_column text,
    encoding text NOT NULL,
    first_segment_index integer NOT NULL,
    max_column_size_kb integer,
    ddl_events boolean NOT NULL,
    paused boolean NOT NULL,
    suspended boolean NOT NULL,
    schemas boolean,
    format_options text[],
    topic_options text[],
    chosen_by oid,
    schema_registry text,
    schema_registry_credential text,
    registry_by_superuser boolean,
    transactional_id text
) WITH (user_catalog_table = true, toast_tuple_target = 8160);
ALTER TABLE ces.group_config REPLICA IDENTITY FULL;
CREATE INDEX group_config_folded_name ON ces.group_config (lower(name));
COMMENT ON TABLE ces.group_config IS 'storage for ces.stream_groups';
COMMENT ON COLUMN ces.group_config.chosen_by IS 'the role that gave the destination, unless it was a superuser';

CREATE TABLE ces.group_member (
    relid regclass NOT NULL,
    group_id uuid CHECK (group_id IS NOT NULL),
    table_id uuid NOT NULL,
    enable_lsn bytea NOT NULL,
    include_all_columns boolean NOT NULL,
    include_old_values boolean NOT NULL,
    include_old_lob_values boolean NOT NULL,
    max_column_size_kb integer,
    ddl_events boolean NOT NULL,
    partition_column text,
    ordinal integer NOT NULL,
    included_columns text[],
    excluded_columns text[],
    row_filter text,
    filter_columns text[],
    former_columns text[],
    hidden_numbers varbit,
    filter_numbers smallint[],
    replica_identity text,
    mirrored boolean NOT NULL DEFAULT false,
    key_columns text[],
    key_numbers smallint[],
    key_is_given boolean,
    masked_columns text[],
    masks text[],
    mask_numbers smallint[],
    mask_secrets text[],
    shared_with oid,
    dropped_numbers varbit,
    UNIQUE (relid, group_id)
) WITH (user_catalog_table = true, toast_tuple_target = 8160);
ALTER TABLE ces.group_member REPLICA IDENTITY FULL,
    ALTER included_columns SET STORAGE PLAIN, ALTER excluded_columns SET STORAGE PLAIN,
    ALTER row_filter SET STORAGE PLAIN, ALTER filter_columns SET STORAGE PLAIN,
    ALTER former_columns SET STORAGE PLAIN, ALTER hidden_numbers SET STORAGE PLAIN, ALTER filter_numbers SET STORAGE PLAIN;
CREATE INDEX group_member_ordinal ON ces.group_member (group_id, ordinal);
COMMENT ON TABLE ces.group_member IS 'storage for ces.stream_tables';
COMMENT ON COLUMN ces.group_member.ordinal IS 'counts the tables ever added to the group, so that it is at least how many it has';
COMMENT ON COLUMN ces.group_member.filter_columns IS 'the columns that row_filter reads';
COMMENT ON COLUMN ces.group_member.former_columns IS 'the names that listed columns had before they were renamed or dropped';
COMMENT ON COLUMN ces.group_member.hidden_numbers IS 'a bit for each column number, set if the column is left out';
COMMENT ON COLUMN ces.group_member.filter_numbers IS 'the numbers of filter_columns';
ALTER TABLE ces.group_member ALTER dropped_numbers SET STORAGE PLAIN;
COMMENT ON COLUMN ces.group_member.shared_with IS 'the group''s chosen_by, if that role could not read the table when it was added';
COMMENT ON COLUMN ces.group_member.dropped_numbers IS 'a bit for each column number, set if the column has been dropped';
COMMENT ON COLUMN ces.group_member.replica_identity IS 'full or key; NULL means full';
ALTER TABLE ces.group_member
    ALTER key_columns SET STORAGE PLAIN, ALTER key_numbers SET STORAGE PLAIN, ALTER masked_columns SET STORAGE PLAIN,
    ALTER masks SET STORAGE PLAIN, ALTER mask_numbers SET STORAGE PLAIN, ALTER mask_secrets SET STORAGE PLAIN;
COMMENT ON COLUMN ces.group_member.key_columns IS 'the columns of the record key; NULL for the primary key';
COMMENT ON COLUMN ces.group_member.key_is_given IS 'true if the user chose key_columns, and NULL if they are Debezium''s choice';
COMMENT ON COLUMN ces.group_member.masked_columns IS 'the present and former names of the masked columns; masks and mask_numbers have an element for each';
COMMENT ON COLUMN ces.group_member.mask_secrets IS 'the name of each secret that a mask hashes with, and then the sealed secret in hex';

SELECT pg_extension_config_dump('ces.group_config', '');
SELECT pg_extension_config_dump('ces.group_member', '');
GRANT SELECT ON ces.group_config, ces.group_member TO pg_database_owner;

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

CREATE TABLE ces.set_aside_request (
    group_id uuid,
    commit_lsn bytea,
    sequence bigint,
    stream_group_name text NOT NULL,
    object_name text,
    error text,
    set_aside_at timestamptz NOT NULL,
    scope text NOT NULL DEFAULT 'event',
    relid regclass,
    row_major pg_lsn,
    row_minor bigint,
    reader name,
    PRIMARY KEY (group_id, commit_lsn, sequence)
);
COMMENT ON TABLE ces.set_aside_request IS 'storage for ces.set_aside_events';
COMMENT ON COLUMN ces.set_aside_request.reader IS 'the role that may see the records once the table is gone';

CREATE TABLE ces.set_aside_record (
    group_id uuid,
    commit_lsn bytea,
    sequence bigint,
    record_number integer,
    key bytea NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (group_id, commit_lsn, sequence, record_number)
);
COMMENT ON TABLE ces.set_aside_record IS 'storage for ces.set_aside_events';

-- pg_stats would show these to whoever has the grant below; see api/permissions.c.
ALTER TABLE ces.set_aside_record ALTER key SET STATISTICS 0, ALTER value SET STATISTICS 0;

SELECT pg_extension_config_dump('ces.set_aside_request', '');
SELECT pg_extension_config_dump('ces.set_aside_record', '');
GRANT SELECT ON ces.set_aside_request, ces.set_aside_record TO pg_database_owner;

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
