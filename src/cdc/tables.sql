-- Capture instances, their jobs, and what capture records besides the changes.

CREATE TABLE ces.capture_instance (
    name text PRIMARY KEY,
    change_table regclass NOT NULL,
    source regclass,                -- NULL once it is dropped
    source_schema name NOT NULL,
    source_table name NOT NULL,
    enable_lsn bytea NOT NULL,
    start_lsn bytea NOT NULL,       -- the low watermark
    supports_net_changes boolean NOT NULL,
    role_name name,                 -- as it was at first; see gating_role()
    index_name name,
    filegroup_name name,
    create_date timestamptz NOT NULL,
    partition_switch boolean NOT NULL,
    role_id regrole
);
CREATE INDEX capture_instance_source ON ces.capture_instance (source);
COMMENT ON TABLE ces.capture_instance IS 'capture instances; see cdc.change_tables';

CREATE TABLE ces.capture_column (
    instance text,
    column_name name,               -- in the change table, for life
    source_name name,               -- in the source now; NULL once it is dropped
    column_id integer NOT NULL,
    ordinal integer,                -- NULL for a key column that is not captured
    key_ordinal integer,
    is_computed boolean NOT NULL,
    PRIMARY KEY (instance, column_name)
);
COMMENT ON TABLE ces.capture_column IS 'each capture instance''s captured columns and key';

-- This table is not dumped, because a restore numbers the columns anew.
CREATE TABLE ces.capture_feed (
    source oid NOT NULL,
    change_table oid NOT NULL,
    column_name text CHECK (column_name IS NOT NULL),
    number smallint NOT NULL,
    ordinal integer,
    is_key boolean NOT NULL,
    UNIQUE (source, change_table, column_name)
) WITH (user_catalog_table = true);
ALTER TABLE ces.capture_feed REPLICA IDENTITY FULL;
COMMENT ON TABLE ces.capture_feed IS 'which column goes to which change table; capture reads it as of each change';

CREATE TABLE ces.capture_job (
    job_type text PRIMARY KEY,
    job_id uuid NOT NULL,
    maxtrans integer NOT NULL,
    maxscans integer NOT NULL,
    continuous boolean NOT NULL,
    pollinginterval bigint NOT NULL,
    retention bigint NOT NULL,
    threshold bigint NOT NULL,
    is_started boolean NOT NULL     -- for cleanup: a run has been asked for and has yet to begin
);
COMMENT ON TABLE ces.capture_job IS 'the settings of capture and cleanup; see sys.sp_cdc_help_jobs';

-- capture/capture.c builds the rows of these two, by position.
CREATE TABLE ces.capture_ddl (
    instance text,
    ddl_lsn bytea,
    seqval bytea,
    ddl_time timestamptz NOT NULL,
    required_column_update boolean NOT NULL,
    ddl_command text NOT NULL,
    PRIMARY KEY (instance, ddl_lsn, seqval)
);
COMMENT ON TABLE ces.capture_ddl IS 'see cdc.ddl_history';

CREATE TABLE cdc.lsn_time_mapping (
    start_lsn bytea PRIMARY KEY,
    tran_begin_time timestamptz NOT NULL,
    tran_end_time timestamptz NOT NULL,
    tran_id bytea NOT NULL,
    tran_begin_lsn bytea NOT NULL
);
CREATE INDEX lsn_time_mapping_time ON cdc.lsn_time_mapping (tran_end_time);
COMMENT ON TABLE cdc.lsn_time_mapping IS 'the commit LSN and time of each captured transaction; tran_id is \x00 where nothing changed';

SELECT pg_extension_config_dump('ces.capture_instance', '');
SELECT pg_extension_config_dump('ces.capture_column', '');
SELECT pg_extension_config_dump('ces.capture_job', '');
SELECT pg_extension_config_dump('ces.capture_ddl', '');
SELECT pg_extension_config_dump('cdc.lsn_time_mapping', '');
GRANT SELECT ON ces.capture_instance, ces.capture_column, ces.capture_job, ces.capture_ddl TO pg_database_owner;
GRANT SELECT ON cdc.lsn_time_mapping TO pg_database_owner WITH GRANT OPTION;

-- overflow.c goes by the positions of these columns, and access.c limits the grant.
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
ALTER TABLE ces.capture_overflow ALTER column_values SET STATISTICS 0;

-- Only capture learns these LSNs.  They have a table of their own so that it waits for no row's lock.
CREATE TABLE ces.capture_bound (
    change_table regclass,
    is_end boolean,
    lsn bytea NOT NULL,
    PRIMARY KEY (change_table, is_end)
);
COMMENT ON TABLE ces.capture_bound IS 'where a capture instance took over in mid-transaction, and where its table was dropped';
SELECT pg_extension_config_dump('ces.capture_bound', '');
GRANT SELECT ON ces.capture_bound TO pg_database_owner;
