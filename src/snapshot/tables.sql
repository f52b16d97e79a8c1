-- Snapshots: sending a table's existing rows.  Sessions write the requests, and the worker the
-- cursors, so that neither waits for the other.  Neither table is dumped.

CREATE TABLE ces.snapshot_request (
    group_id uuid,
    relid oid,
    table_id uuid NOT NULL,
    snapshot_id uuid NOT NULL,
    requested_lsn pg_lsn NOT NULL,
    requested_at timestamptz NOT NULL,
    cancelled boolean NOT NULL,
    caused_by text,                 -- the DDL's operation, if nobody asked; see mirror.sql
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
    PRIMARY KEY (group_id, relid)
);
COMMENT ON TABLE ces.snapshot_cursor IS 'storage for ces.snapshot_progress';
