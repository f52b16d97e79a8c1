-- What a database has enabled, how far its workers have got, and what they missed.

CREATE TABLE ces.feature (
    name text PRIMARY KEY,
    run_id uuid NOT NULL,
    system_identifier bigint NOT NULL,
    database oid NOT NULL,
    start_lsn pg_lsn NOT NULL
);
COMMENT ON TABLE ces.feature IS 'what this database has enabled, and the server and slot (the run) that it was enabled with';

CREATE TABLE ces.epoch (
    feature text NOT NULL,
    epoch integer CHECK (epoch IS NOT NULL),
    timeline bigint NOT NULL,
    start_lsn pg_lsn NOT NULL,
    UNIQUE (feature, epoch)
) WITH (user_catalog_table = true);
ALTER TABLE ces.epoch REPLICA IDENTITY FULL;
COMMENT ON TABLE ces.epoch IS 'the first two bytes of a commit''s LSN are the highest epoch that starts at or before it';

-- Only the workers write this, so they never wait for a session's row lock.  It is not dumped.
CREATE TABLE ces.progress (
    id uuid PRIMARY KEY,
    run_id uuid NOT NULL,
    lsn pg_lsn NOT NULL,
    sequence bigint NOT NULL
) WITH (fillfactor = 50);
COMMENT ON TABLE ces.progress IS 'how far each run, and each stream group that is ahead of its run, has got';

CREATE TABLE ces.gap (
    gap_id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    feature text NOT NULL,
    name text,
    object_name text,
    reason text NOT NULL,
    from_lsn bytea,
    to_lsn bytea
);
COMMENT ON TABLE ces.gap IS 'changes that were not delivered or captured: for which group or instance, where, and why';

-- A row is inserted and deleted at once, to reach the readers in order with the data.  Unlike a
-- logical message, it cannot be forged.
CREATE TABLE ces.control (
    id bigint GENERATED ALWAYS AS IDENTITY (CYCLE) PRIMARY KEY,
    kind text NOT NULL,
    relid oid,
    group_id uuid,
    name text,
    key text,
    payload text
);
COMMENT ON TABLE ces.control IS 'carries messages to the workers through the log; always empty';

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

SELECT pg_extension_config_dump('ces.feature', '');
SELECT pg_extension_config_dump('ces.epoch', '');
SELECT pg_extension_config_dump('ces.gap', '');
GRANT SELECT ON ces.feature, ces.epoch, ces.gap TO pg_database_owner;
GRANT SELECT ON ces.gap TO pg_monitor;
