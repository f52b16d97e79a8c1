-- Enables a database for a feature, 'stream' or 'cdc', and tells whether the feature can run.  A run
-- is the time for which a feature reads from one replication slot.

CREATE FUNCTION ces_internal.create_slot(feature text) RETURNS pg_lsn
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_create_slot';
CREATE FUNCTION ces_internal.drop_slot(feature text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_drop_slot';
CREATE FUNCTION ces_internal.adopt_slot(feature text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_adopt_slot';
CREATE FUNCTION ces_internal.slot_name(feature text) RETURNS name
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_slot_name';
CREATE FUNCTION ces_internal.notify_workers() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'ces_sql_notify_workers';
CREATE FUNCTION ces_internal.wal_end() RETURNS pg_lsn
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'ces_sql_wal_end';
CREATE FUNCTION ces_internal.timeline() RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'ces_sql_timeline';
CREATE FUNCTION ces_internal.timeline_end(timeline bigint) RETURNS pg_lsn
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_timeline_end';
CREATE FUNCTION ces_internal.wait_for(feature text, lsn pg_lsn, deadline timestamptz, group_id uuid,
                                      with_snapshots boolean DEFAULT false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'ces_sql_wait_for';

-- Under SERIALIZABLE, a sequential scan would make each sender conflict with all others.
CREATE FUNCTION ces_internal.send_control(kind text, relid oid, group_id uuid, name text, key text,
                                          payload text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_tidscan = on AS $$
DECLARE
    place tid;
BEGIN
    INSERT INTO ces.control (kind, relid, group_id, name, key, payload)
    VALUES (kind, relid, group_id, name, key, payload) RETURNING ctid INTO place;
    DELETE FROM ces.control WHERE ctid = place;
END $$;

CREATE FUNCTION ces_internal.read_backlog_damage(feature text) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_backlog_damage';

-- An earlier library lacks that function, so it must not even be looked up then.
CREATE FUNCTION ces_internal.backlog_damage(feature text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ces_internal.version_problem() IS NOT NULL THEN
        RETURN NULL;
    END IF;
    RETURN ces_internal.read_backlog_damage(feature);
END $$;

-- "problem" is why a person must restart the feature, or NULL.  The slot may be ahead of what our
-- snapshot shows as recorded while a worker holds it, and as far as one that has just ended had got.
CREATE VIEW ces_internal.feature_state AS
SELECT f.name, f.run_id, r.recorded_lsn, r.is_copy, ces_internal.slot_name(f.name) AS slot_name,
       s.restart_lsn, s.safe_wal_size, s.catalog_xmin,
       CASE WHEN u.is_prepared
            THEN 'the database was prepared for an upgrade'
            WHEN r.is_copy
            THEN 'this database was restored, copied or upgraded from the one that was enabled'
            WHEN s.slot_name IS NULL
            THEN 'the replication slot is missing: it was dropped, or this server is a restored backup or a standby that was promoted without it'
            WHEN d.damage = 'copy'
            THEN 'the data directory is a copy of the one that was streaming'
            WHEN s.wal_status = 'lost'
            THEN 'the replication slot is lost: the server removed WAL that it still needed (see max_slot_wal_keep_size)'
            WHEN NOT s.active AND s.confirmed_flush_lsn > r.recorded_lsn
                 AND s.confirmed_flush_lsn > ALL (SELECT w.done_lsn FROM ces_internal.worker_status(f.name) AS w WHERE w.done_lsn IS NOT NULL)
            THEN 'the replication slot is ahead of the recorded progress: something else created or advanced it'
            WHEN d.damage = 'history'
            THEN 'the backlog cannot be read: a table with user_catalog_table, such as ces.group_member, was since repacked, truncated, moved or dropped'
            WHEN d.damage = 'wal'
            THEN 'the backlog cannot be read: WAL that the replication slot needs is missing from pg_wal or damaged, as on a standby that was given a copy of the slot without it'
       END AS problem,
       r.is_copy OR s.slot_name IS NULL OR d.damage IS NOT DISTINCT FROM 'copy' AS may_be_copy,
       NOT r.is_copy AND d.damage IS NOT DISTINCT FROM 'copy' AS may_have_moved,
       d.damage IS NOT DISTINCT FROM 'wal' AS lacks_wal,
       u.is_prepared
FROM ces.feature AS f
JOIN pg_database AS here ON here.datname = current_database()
CROSS JOIN ces_internal.backlog_damage(f.name) AS d (damage)
LEFT JOIN ces.progress AS p ON p.id = f.run_id
LEFT JOIN pg_replication_slots AS s ON s.slot_name = ces_internal.slot_name(f.name) AND s.plugin = 'ces'
CROSS JOIN LATERAL (
    SELECT coalesce(p.lsn, f.start_lsn) AS recorded_lsn,
           f.system_identifier <> (pg_control_system()).system_identifier
           OR f.database <> here.oid AS is_copy
) AS r
CROSS JOIN LATERAL (SELECT f.database = here.oid AND EXISTS (SELECT FROM ces.watch AS w WHERE w.run_id = f.run_id) AS is_prepared) AS u;

CREATE FUNCTION ces_internal.is_enabled(feature text) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM ces.feature AS f WHERE f.name = feature);

CREATE FUNCTION ces_internal.gap_hint(is_recorded boolean) RETURNS text IMMUTABLE
RETURN CASE WHEN is_recorded THEN 'ces.gap keeps the range.' ELSE 'Consumers must load their tables again.' END;

-- A worker calls this for a loss that it has found in the log, and again if it reads that part again.
-- A cause that lasts makes one gap an hour, not one for each transaction.  A gap from before "since" is
-- of an earlier tracker that had the name.
CREATE FUNCTION ces_internal.record_loss(feature text, name text, object_name text, reason text, is_lasting boolean,
                                         from_lsn bytea, to_lsn bytea, since bytea DEFAULT '') RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    UPDATE ces.gap AS old SET to_lsn = greatest(old.to_lsn, to_lsn)
    WHERE gap_id = (SELECT g.gap_id FROM ces.gap AS g
                    WHERE (g.feature, g.name, g.object_name, g.reason) = (feature, name, object_name, reason)
                      AND (g.from_lsn = from_lsn
                           OR is_lasting AND g.from_lsn > since AND g.from_lsn < from_lsn
                              AND g.recorded_at > now() - interval '1 hour')
                    ORDER BY g.from_lsn DESC LIMIT 1 FOR UPDATE SKIP LOCKED);
    IF NOT FOUND THEN
        INSERT INTO ces.gap (feature, name, object_name, reason, from_lsn, to_lsn)
        VALUES (feature, name, object_name, reason, from_lsn, to_lsn);
    END IF;
END $$;

CREATE FUNCTION ces_internal.begin_epoch(feature text, start_lsn pg_lsn) RETURNS void
BEGIN ATOMIC
    INSERT INTO ces.epoch
    SELECT feature, greatest((SELECT max(e.epoch) + 1 FROM ces.epoch AS e WHERE e.feature = begin_epoch.feature),
                             (now() AT TIME ZONE 'UTC')::date - date '2025-01-01', 1),
           ces_internal.timeline(), start_lsn;
END;

-- Creating a slot waits for every transaction that has written, in any database.
CREATE FUNCTION ces_internal.name_blockers() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    writers xid[] := ARRAY(SELECT transactionid FROM pg_locks WHERE locktype = 'transactionid' AND granted);
    blockers text;
BEGIN
    FOR attempt IN 1..100 LOOP
        SELECT string_agg(DISTINCT coalesce('process ' || l.pid, 'prepared transaction ' || quote_literal(x.gid)), ', ')
        INTO blockers
        FROM pg_locks AS l LEFT JOIN pg_prepared_xacts AS x ON x.transaction = l.transactionid
        WHERE l.transactionid = ANY (writers) AND l.granted AND l.pid IS DISTINCT FROM pg_backend_pid();
        IF blockers IS NULL THEN
            RETURN;
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
    RAISE NOTICE 'waiting for older transactions to end: %', blockers
        USING HINT = 'Cancelling this call leaves nothing behind.';
END $$;

CREATE FUNCTION ces_internal.open_slot(feature text) RETURNS pg_lsn
LANGUAGE plpgsql AS $$
BEGIN
    IF pg_current_xact_id_if_assigned() IS NULL THEN
        PERFORM ces_internal.name_blockers();
    END IF;
    RETURN ces_internal.create_slot(feature);
END $$;

-- Enables a feature, or gives a stopped one a new slot.  Changes count from the result on.  "slot_lsn" is what
-- open_slot() returned, if the caller has had to do that sooner.
CREATE FUNCTION ces_internal.begin_run(feature text, slot_lsn pg_lsn DEFAULT NULL) RETURNS pg_lsn
LANGUAGE plpgsql AS $$
DECLARE
    first_lsn pg_lsn := coalesce(slot_lsn, ces_internal.open_slot(feature));
BEGIN
    DELETE FROM ces.feature AS f WHERE f.name = feature;
    INSERT INTO ces.feature
    SELECT feature, gen_random_uuid(), (pg_control_system()).system_identifier, oid, first_lsn
    FROM pg_database WHERE datname = current_database();
    PERFORM ces_internal.begin_epoch(feature, '0/0');
    PERFORM ces_internal.resume_tracking(feature);
    RETURN first_lsn;
END $$;

CREATE FUNCTION ces_internal.end_run(feature text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ces.feature AS f WHERE f.name = feature;
    PERFORM ces_internal.drop_slot(feature), ces_internal.end_watch();
END $$;

-- A worker calls this as it starts.  There is no row if the feature is not enabled.
CREATE FUNCTION ces_internal.open_run(feature text)
RETURNS TABLE (run_id uuid, recorded_lsn pg_lsn, problem text)
LANGUAGE plpgsql AS $$
DECLARE
    last_timeline bigint := (SELECT e.timeline FROM ces.epoch AS e WHERE e.feature = open_run.feature
                             ORDER BY e.epoch DESC LIMIT 1);
BEGIN
    -- Someone may have put missing WAL back, so the worker goes on trying to read it.
    SELECT s.run_id, s.recorded_lsn, CASE WHEN NOT s.lacks_wal THEN s.problem END INTO run_id, recorded_lsn, problem
    FROM ces_internal.feature_state AS s WHERE s.name = feature;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    -- The server has been promoted.  The commits from before it keep their epoch if they are sent
    -- again.
    IF problem IS NULL AND last_timeline <> ces_internal.timeline() THEN
        PERFORM ces_internal.begin_epoch(feature, coalesce(ces_internal.timeline_end(last_timeline), '0/0'));
    END IF;
    IF problem IS NULL THEN
        DELETE FROM ces.progress AS p WHERE p.run_id NOT IN (SELECT f.run_id FROM ces.feature AS f);
    END IF;
    RETURN NEXT;
END $$;
