-- ces.check_setup(), and what it finds of this database.

CREATE FUNCTION ces_internal.check_version() RETURNS ces_internal.finding STABLE
RETURN CASE WHEN ces_internal.version_problem() IS NULL
            THEN ces_internal.passed('version', format('The library and this database are both at %s.',
                                                       (SELECT extversion FROM pg_extension WHERE extname = 'ces')))
            ELSE ('version', 'error', ces_internal.version_problem(), ces_internal.version_fix(),
                  CASE WHEN ces_internal.version_fix() IS NULL THEN 'after a restart' ELSE 'at once' END)::ces_internal.finding
       END;

-- No ALTER turns FOR ALL TABLES into a list.  Within one transaction, subscribers miss nothing.
CREATE FUNCTION ces_internal.publication_without_ces(p pg_publication) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('BEGIN; DROP PUBLICATION %1$I; CREATE PUBLICATION %1$I%2$s WITH (publish = %3$L, publish_via_partition_root = %4$s%5$s); COMMIT',
                  p.pubname,
                  (SELECT ' FOR TABLES IN SCHEMA ' || string_agg(quote_ident(nspname), ', ' ORDER BY nspname) FROM pg_namespace
                   WHERE nspname !~ '^(pg_.*|information_schema|sys|cdc|ces|ces_internal)$'),
                  concat_ws(', ', CASE WHEN p.pubinsert THEN 'insert' END, CASE WHEN p.pubupdate THEN 'update' END,
                            CASE WHEN p.pubdelete THEN 'delete' END, CASE WHEN p.pubtruncate THEN 'truncate' END),
                  p.pubviaroot::text,
                  CASE WHEN to_jsonb(p) ->> 'pubgencols' = 's' THEN ', publish_generated_columns = stored' END)
$$;

CREATE FUNCTION ces_internal.check_publications() RETURNS SETOF ces_internal.finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT 'publications', 'warning',
           format('Publication "%s" is FOR ALL TABLES, so it includes the tables of ces, and a subscriber that lacks them stops.'
                  ' The fix lists the other schemas; schemas made later must be added to it.', p.pubname),
           ces_internal.publication_without_ces(p), 'at once'
    FROM pg_publication AS p WHERE p.puballtables ORDER BY p.pubname;
    IF NOT FOUND THEN
        RETURN NEXT ces_internal.passed('publications', 'No publication is FOR ALL TABLES.');
    END IF;
END $$;

-- A copy must not feed the original's topic by a pasted fix, so its destination is left as a psql
-- variable.  A group that is stopped for a reason with a row of its own has no fix here.
CREATE FUNCTION ces_internal.check_stream_groups() RETURNS SETOF ces_internal.finding
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT 'stream groups', 'error', format('Stream group "%s" is stopped: %s', g.name, s.last_error),
           c.fix, CASE WHEN c.fix IS NOT NULL THEN 'at once' END
    FROM ces_internal.group_state AS s
    JOIN ces.group_config AS g ON g.name = s.stream_group_name
    JOIN ces_internal.feature_state AS f ON f.name = 'stream'
    LEFT JOIN ces_internal.group_status() AS m ON m.group_id = g.group_id AND m.state = 'stopped'
    CROSS JOIN LATERAL (
        SELECT CASE WHEN f.is_prepared THEN 'SELECT ces.finish_upgrade()'
                    WHEN f.problem IS NOT NULL AND NOT f.may_be_copy THEN 'SELECT ces.restart_stream()'
                    WHEN f.problem IS NOT NULL OR g.suspended
                    THEN format('SELECT ces.restart_stream(%L, :''destination_location'')', g.name)
                    WHEN s.failed_in_row
                    THEN format('SELECT ces.set_aside_event(%L)', g.name)
                    WHEN s.failed_relid IS NOT NULL
                    THEN format('SELECT ces.cancel_snapshot(%L, %L)', g.name, s.failed_relid::regclass)
                    WHEN m.failed_in_snapshot
                    THEN format('SELECT ces.cancel_snapshot(%L, %L)', g.name, m.failed_relid::regclass)
                    WHEN m.failed_lsn IS NOT NULL THEN format('SELECT ces.set_aside_event(%L)', g.name)
               END AS fix
    ) AS c
    WHERE s.state = 'stopped' ORDER BY g.name;
    IF NOT FOUND THEN
        RETURN NEXT ces_internal.passed('stream groups', 'No stream group is stopped.');
    END IF;
END $$;

-- A snapshot that is running holds vacuum back too, but is on its way to an end.
CREATE FUNCTION ces_internal.check_snapshots() RETURNS SETOF ces_internal.finding STABLE
BEGIN ATOMIC
    SELECT 'snapshots', 'warning',
           format('Stream group "%s" is %s in an exact snapshot, which holds vacuum back in every database. After a minute it lets go, and must start over.',
                  stream_group_name, state),
           CASE WHEN state = 'paused' THEN format('SELECT ces.resume_stream_group(%L)', stream_group_name) END,
           CASE WHEN state = 'paused' THEN 'at once' END
    FROM ces.status WHERE snapshot_xmin_age IS NOT NULL AND state <> 'streaming' ORDER BY stream_group_name;
END;

CREATE FUNCTION ces_internal.check_compaction() RETURNS SETOF ces_internal.finding STABLE
BEGIN ATOMIC
    SELECT 'compaction', 'warning', format('Stream group "%s" can lose events. %s %s', group_name, detail, advice), NULL::text, NULL::text
    FROM ces_internal.compaction_risks() ORDER BY group_name;
END;

-- Only a server that runs without ces lets a tracked table become unlogged.
CREATE FUNCTION ces_internal.check_logging() RETURNS SETOF ces_internal.finding STABLE
BEGIN ATOMIC
    SELECT 'unlogged tables', 'error', format('Table %s is tracked but unlogged, so its changes are missed.', t.relid),
           format('ALTER TABLE %s SET LOGGED', t.relid), 'at once'
    FROM ces.tracked_relation AS t JOIN pg_class AS c ON c.oid = t.relid
    WHERE c.relpersistence = 'u' AND c.relkind = 'r' ORDER BY c.relname;
END;

-- Such a server also leaves a new partition or child with the default identity.  This locks none of them.
CREATE FUNCTION ces_internal.check_old_rows() RETURNS SETOF ces_internal.finding STABLE
BEGIN ATOMIC
    WITH RECURSIVE heir (relid, needs_full) AS (
        SELECT relid::oid, needs_full_identity FROM ces.tracker
        UNION
        SELECT inhrelid, needs_full FROM pg_inherits JOIN heir ON inhparent = relid)
    SELECT 'old rows', 'error', format('Table %s is tracked but logs too little of its old rows.', c.oid::regclass),
           format('ALTER TABLE %s REPLICA IDENTITY FULL', c.oid::regclass), 'at once'
    FROM heir JOIN pg_class AS c ON c.oid = heir.relid
    WHERE c.relkind = 'r' AND c.relreplident <> 'f'
    GROUP BY c.oid HAVING bool_or(needs_full) OR ces_internal.key_identity_shortfall(c.oid) IS NOT NULL;
END;

CREATE FUNCTION ces_internal.check_capture() RETURNS ces_internal.finding STABLE
RETURN coalesce((SELECT ('capture', 'error', 'Change data capture is stopped: ' || s.last_error,
                         CASE WHEN f.is_prepared THEN 'SELECT ces.finish_upgrade()'
                              WHEN f.problem IS NOT NULL THEN 'SELECT ces.restart_capture()' END,
                         CASE WHEN f.problem IS NOT NULL THEN 'at once' END)::ces_internal.finding
                 FROM ces.capture_status AS s, ces_internal.feature_state AS f
                 WHERE s.state = 'stopped' AND f.name = 'cdc'),
                ces_internal.passed('capture', 'Change data capture is not stopped.'));

-- This is not made by publish(), whose routines refuse to run when the versions differ.
CREATE FUNCTION ces.check_setup()
RETURNS TABLE (check_name text, status text, detail text, fix text, takes_effect text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM ces_internal.check_version();
    RETURN QUERY SELECT * FROM ces_internal.check_server();
    IF pg_is_in_recovery() THEN
        RETURN QUERY SELECT * FROM ces_internal.check_standby();
    ELSE
        RETURN QUERY SELECT * FROM ces_internal.check_primary();
    END IF;
    RETURN QUERY SELECT * FROM ces_internal.check_publications();
    RETURN QUERY SELECT * FROM ces_internal.check_identities();
    RETURN QUERY SELECT * FROM ces_internal.check_logging();
    RETURN QUERY SELECT * FROM ces_internal.check_old_rows();
    RETURN QUERY SELECT * FROM ces_internal.check_stream_groups();
    RETURN QUERY SELECT * FROM ces_internal.check_snapshots();
    RETURN QUERY SELECT * FROM ces_internal.check_compaction();
    RETURN QUERY SELECT * FROM ces_internal.check_capture();
END $$;
COMMENT ON FUNCTION ces.check_setup IS 'each prerequisite and risk as ok, warning or error, with the statement that fixes it';
REVOKE ALL ON FUNCTION ces.check_setup FROM PUBLIC;
GRANT EXECUTE ON FUNCTION ces.check_setup TO pg_database_owner, pg_monitor;
