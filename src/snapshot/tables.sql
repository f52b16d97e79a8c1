-- Snapshots: sending a table's existing rows.  Sessions write the requests and interruptions, and
-- the worker the cursors and halts, so that neither waits for the other.  None of these tables is dumped.

CREATE TABLE ces.snapshot_request (
    group_id uuid,
    relid oid,
    table_id uuid NOT NULL,
    snapshot_id uuid NOT NULL,
    requested_lsn pg_lsn NOT NULL,
    requested_at timestamptz NOT NULL,
    cancelled boolean NOT NULL,
    caused_by text,                 -- the DDL's operation, if nobody asked; see mirror.sql
    exact boolean NOT NULL DEFAULT false,
    replaces_changes_from pg_lsn,   -- where the table was added, if its rows are to come before any change; see halt.c
    row_filter text,                -- these three are as in ces.group_member
    filter_columns text[],
    filter_numbers smallint[],
    PRIMARY KEY (group_id, relid)
);
COMMENT ON TABLE ces.snapshot_request IS 'storage for ces.snapshot_progress';

CREATE TABLE ces.snapshot_cursor (
    group_id uuid,
    relid oid,
    snapshot_id uuid NOT NULL,
    leaf oid NOT NULL,
    after bytea,
    rows_done bigint NOT NULL,
    finished_at timestamptz,
    table_id uuid,                  -- set once the table is no longer awaited
    start_lsn pg_lsn,               -- of the event that marks the start
    halt_lsn pg_lsn,                -- these three are for an exact snapshot under way; see basis.c
    definition bigint,
    files oid[],
    PRIMARY KEY (group_id, relid)
);
COMMENT ON TABLE ces.snapshot_cursor IS 'storage for ces.snapshot_progress';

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
    awaited_from pg_lsn,            -- the request's replaces_changes_from, if the table was still awaited
    PRIMARY KEY (group_id, relid, lsn)
);
COMMENT ON TABLE ces.interruption IS 'where a table left its stream group or gave up a snapshot, until the workers are past it';
