-- Tells whether a tracked table changed while no replication slot existed; see api/major_upgrade.sql.
--
-- A trigger notes the writes.  Unlike a hook, it goes through pg_upgrade with its table, and works on
-- a server that has not loaded ces.  All other changes show in the table's fingerprint.

-- There is no unique key, so that no writer waits for another.  ddl/own_tables.c lets this insert pass.
CREATE FUNCTION ces_internal.note_watched_write() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    emitted_to uuid;
BEGIN
    IF TG_RELID = 'ces.control'::regclass THEN
        emitted_to := NEW.group_id;
    END IF;
    INSERT INTO ces.watched_write SELECT TG_RELID, emitted_to
    WHERE NOT EXISTS (SELECT FROM ces.watched_write WHERE relid = TG_RELID AND group_id IS NOT DISTINCT FROM emitted_to);
    RETURN NULL;
END $$;

CREATE VIEW ces_internal.watch_trigger AS
SELECT tgrelid::regclass AS relid, tgname AS name, tgenabled AS enabled
FROM pg_trigger WHERE tgfoid = 'ces_internal.note_watched_write'::regproc;

-- Returns the types that the table's values are made of, but for PostgreSQL's own.
CREATE FUNCTION ces_internal.user_types_of(member regclass) RETURNS SETOF oid STABLE
BEGIN ATOMIC
    WITH RECURSIVE used (type) AS (
        SELECT reltype FROM pg_class WHERE oid = member
        UNION
        SELECT part FROM used JOIN pg_type AS t ON t.oid = used.type,
               unnest(ARRAY[t.typelem, t.typbasetype]
                      || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid)
                      || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))) AS part
        WHERE part >= 16384)
    SELECT type FROM used;
END;

-- This holds only what pg_upgrade keeps.  A TRUNCATE or a rewrite gives the table another file, and
-- whoever turns all of its triggers off and on again leaves ours enabled in another way.
CREATE FUNCTION ces_internal.fingerprint(root regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE SET jit = off AS $$
BEGIN
    RETURN (SELECT jsonb_agg(jsonb_build_array(
                       c.oid, n.nspname, c.relname, c.relfilenode, ces_internal.own_identity_columns(member),
                       ARRAY(SELECT w.enabled FROM ces_internal.watch_trigger AS w WHERE w.relid = member),
                       ARRAY(SELECT (attrelid, attnum, attname, atttypid, atttypmod)
                             FROM ces_internal.user_types_of(member) AS u JOIN pg_type AS t ON t.oid = u
                             JOIN pg_attribute ON attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
                             ORDER BY attrelid, attnum),
                       ARRAY(SELECT (e.oid, e.enumlabel)
                             FROM ces_internal.user_types_of(member) AS u JOIN pg_enum AS e ON e.enumtypid = u ORDER BY e.oid))
                   ORDER BY c.oid)
            FROM ces_internal.family(root) AS member
            JOIN pg_class AS c ON c.oid = member JOIN pg_namespace AS n ON n.oid = c.relnamespace);
END $$;

-- What each run delivers or captures: the tracked tables, and each stream group's outbox.
CREATE VIEW ces_internal.watchable AS
SELECT f.run_id, t.name, t.relid::oid FROM ces.tracker AS t JOIN ces.feature AS f ON f.name = t.feature
UNION ALL
SELECT f.run_id, g.name, 'ces.control'::regclass::oid FROM ces.group_config AS g JOIN ces.feature AS f ON f.name = 'stream';

CREATE FUNCTION ces_internal.lock_watchable_tables() RETURNS void
BEGIN ATOMIC
    SELECT ces_internal.claim_table(c.oid, for_good => true) FROM pg_class AS c
    WHERE c.oid IN (SELECT relid FROM ces_internal.watchable);
    SELECT ces_internal.take_claims();
END;

-- The caller keeps writers out.  The rows that name no table say that the run is watched.
CREATE FUNCTION ces_internal.begin_watch(runs uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    leaf regclass;
BEGIN
    INSERT INTO ces.watch (run_id) SELECT unnest(runs);
    FOR leaf IN
        SELECT member FROM ces_internal.watchable AS w, ces_internal.family(w.relid) AS member
        WHERE (SELECT relkind = 'r' FROM pg_class WHERE oid = member)
        EXCEPT SELECT relid FROM ces_internal.watch_trigger
    LOOP
        EXECUTE format('CREATE TRIGGER ces_upgrade_watch AFTER %s ON %s FOR EACH ROW %s EXECUTE FUNCTION ces_internal.note_watched_write()',
                       CASE WHEN leaf = 'ces.control'::regclass THEN 'INSERT' ELSE 'INSERT OR UPDATE OR DELETE' END, leaf,
                       CASE WHEN leaf = 'ces.control'::regclass THEN 'WHEN (NEW.kind = ''outbox'')' END);
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER ces_upgrade_watch', leaf);
    END LOOP;
    INSERT INTO ces.watch
    SELECT run_id, name, relid, relid::regclass::text, CASE WHEN relid <> 'ces.control'::regclass THEN ces_internal.fingerprint(relid) END
    FROM ces_internal.watchable WHERE run_id = ANY (runs);
END $$;

-- Returns what has changed since the run's watch began, and what the feature has taken on since.
CREATE FUNCTION ces_internal.watched_changes(run uuid, feature text) RETURNS TABLE (name text, object_name text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT w.name, w.object_name FROM ces.watch AS w
    WHERE w.run_id = run AND w.relid <> 'ces.control'::regclass
      AND (w.fingerprint IS DISTINCT FROM ces_internal.fingerprint(w.relid)
           OR EXISTS (SELECT FROM ces.watched_write WHERE relid IN (SELECT ces_internal.family(w.relid))))
    UNION
    SELECT t.name, t.relid::text FROM ces.tracker AS t
    WHERE t.feature = watched_changes.feature
      AND NOT EXISTS (SELECT FROM ces.watch AS w WHERE (w.run_id, w.name, w.relid) = (run, t.name, t.relid))
    UNION
    SELECT g.name, 'ces.outbox' FROM ces.group_config AS g
    WHERE feature = 'stream'
      AND (g.group_id IN (SELECT group_id FROM ces.watched_write)
           OR NOT EXISTS (SELECT FROM ces_internal.watch_trigger WHERE relid = 'ces.control'::regclass AND enabled = 'A'));
END $$;

-- Call this when a run has ended.  The triggers go with the last watched run.  A restored dump may
-- have them without one.
CREATE FUNCTION ces_internal.end_watch() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    t ces_internal.watch_trigger;
BEGIN
    DELETE FROM ces.watch WHERE run_id NOT IN (SELECT run_id FROM ces.feature);
    IF EXISTS (TABLE ces.watch) OR NOT EXISTS (TABLE ces_internal.watch_trigger) THEN
        RETURN;
    END IF;
    IF ces_internal.version_problem() IS NULL THEN
        PERFORM ces_internal.claim_whole_table(relid) FROM ces_internal.watch_trigger;
        PERFORM ces_internal.take_claims();
    END IF;
    FOR t IN TABLE ces_internal.watch_trigger LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', t.name, t.relid);
    END LOOP;
    DELETE FROM ces.watched_write;
END $$;
