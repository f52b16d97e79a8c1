-- Refuses what would stop other replication, and warns of what tracking costs a table's writers.

-- Call this before writing to our tables in a database that may not have accepted it yet.
CREATE FUNCTION ces_internal.check_not_published(hint text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL,
                              format('publication "%s" is FOR ALL TABLES, so a subscriber that lacks the tables of ces would stop', pubname),
                              'ces.check_setup() has a statement that leaves them out of it. If only Debezium or the like reads it, '
                              || hint || ' allow_all_tables_publication => 1.')
    FROM pg_publication WHERE puballtables ORDER BY pubname LIMIT 1;
END $$;

-- Anyone could make a view by the name of another extension's table, to have it run with our rights.
CREATE FUNCTION ces_internal.is_superusers_table(name text) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM pg_class AS c JOIN pg_roles AS r ON r.oid = c.relowner
               WHERE c.oid = to_regclass(name) AND c.relkind = 'r' AND r.rolsuper);

-- TimescaleDB makes, compresses and drops a hypertable's chunks where no guard sees it.
CREATE FUNCTION ces_internal.is_hypertable(relid regclass) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT ces_internal.is_superusers_table('_timescaledb_catalog.hypertable') THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM ONLY _timescaledb_catalog.hypertable AS h
                   WHERE to_regclass(format('%I.%I', h.schema_name, h.table_name)) = is_hypertable.relid);
END $$;

CREATE FUNCTION ces_internal.has_pglogical_subscription() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT ces_internal.is_superusers_table('pglogical.subscription') THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM ONLY pglogical.subscription);
END $$;

-- A subscriber finds the row to update by the identity's index.  Without one, PostgreSQL falls back
-- on the primary key, and pglogical on nothing.  Returns whether the first has no key to fall back on.
CREATE FUNCTION ces_internal.subscriber_needs(x pg_index) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid IN (SELECT ces_internal.lineage((x).indrelid)::oid))
       AND NOT EXISTS (SELECT FROM pg_index AS k WHERE k.indrelid = (x).indrelid AND ces_internal.is_table_key(k)
                         AND ces_internal.index_key(k) <@ ces_internal.index_key(x));

-- This follows CREATE and ALTER SUBSCRIPTION.  An error would leave a slot behind on the publisher.
CREATE FUNCTION ces_internal.check_subscriptions() RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    t ces.tracked_relation;
BEGIN
    FOR t IN SELECT r.* FROM ces.tracked_relation AS r
             JOIN pg_index AS x ON x.indrelid = r.relid JOIN pg_class AS c ON c.oid = x.indexrelid
             WHERE c.relname = r.identity_index AND ces_internal.subscriber_needs(x) LOOP
        RAISE WARNING 'the subscription may stop at an update or delete of tracked table %', t.relid
            USING DETAIL = format('Tracking has replaced its replica identity, index %I, with REPLICA IDENTITY FULL.', t.identity_index),
                  HINT = 'Stream it with replica_identity => ''key'', make that index the primary key, or set REPLICA IDENTITY FULL on the publisher.';
    END LOOP;
END $$;

-- Call this before giving a table the full identity.
CREATE FUNCTION ces_internal.check_identity_is_free(member regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    message text := format('cannot track %s, because REPLICA IDENTITY FULL would stop ', member);
BEGIN
    IF EXISTS (SELECT FROM pg_index AS x WHERE x.indrelid = member AND x.indisreplident AND ces_internal.subscriber_needs(x)) THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', CES_ERROR_UNSUPPORTED_TABLE, message || 'its subscription',
                                  'The subscription finds rows by the identity''s index. Stream the table with replica_identity => ''key'', '
                                  'or make that index the primary key, '
                                  'or set REPLICA IDENTITY FULL on the publisher and then here, or track the publisher''s table.');
    ELSIF ces_internal.has_pglogical_subscription()
          AND EXISTS (SELECT FROM pg_index WHERE indrelid = member AND (indisreplident OR indisprimary)) THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', CES_ERROR_UNSUPPORTED_TABLE,
                                  message || 'a pglogical subscription that writes to it',
                                  'Stream the table with replica_identity => ''key''. If no subscription writes to it, you can also set REPLICA IDENTITY FULL yourself first.');
    END IF;
END $$;

-- The old row goes into one log record, with all of its toasted values.  Finding such a row would
-- take a scan, so we go by the size of the TOAST table.
CREATE FUNCTION ces_internal.warn_of_huge_rows(member regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (SELECT pg_relation_size(reltoastrelid) FROM pg_class WHERE oid = member AND reltoastrelid <> 0) >= 2 ^ 30 THEN
        RAISE WARNING 'a row of % that has over 1 GB of values cannot be updated or deleted while the table is tracked', member
            USING DETAIL = 'The table is large enough to have such a row, and REPLICA IDENTITY FULL logs the old row in one piece.',
                  HINT = 'If it has one, stream the table with replica_identity => ''key'', or keep those values in a table that is not tracked.';
    END IF;
END $$;

-- Returns about how many bytes of toasted values the full identity adds to the log at each update or
-- delete in a table, if that is much; or else NULL.  The statistics lag behind a load, so this
-- session's own counts are added.  "busy" are relations whose size would have to be waited for.
CREATE FUNCTION ces_internal.full_identity_cost(member regclass, busy oid[] DEFAULT '{}') RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c pg_class;
    row_count numeric;
    bytes bigint;
BEGIN
    SELECT * INTO c FROM pg_class WHERE oid = member;
    IF c.relreplident = 'f' AND c.reltoastrelid <> ALL (busy || 0::oid) THEN
        row_count := greatest(c.reltuples, pg_stat_get_live_tuples(member) + pg_stat_get_xact_tuples_inserted(member));
        bytes := pg_relation_size(c.reltoastrelid) / nullif(row_count, 0);
    END IF;
    RETURN CASE WHEN bytes >= 2048 THEN bytes END;
END $$;

CREATE FUNCTION ces_internal.identity_cost_text(member regclass, bytes bigint) RETURNS text STABLE
RETURN format('each update or delete of %s logs about %s of large values, even those that it leaves alone',
              member, pg_size_pretty(bytes));

-- Speaks of the costliest of the table's partitions or children.
CREATE FUNCTION ces_internal.tell_identity_cost(root regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    worst record;
BEGIN
    SELECT member, bytes INTO worst FROM ces_internal.family(root) AS member, ces_internal.full_identity_cost(member) AS bytes
    WHERE bytes IS NOT NULL ORDER BY bytes DESC LIMIT 1;
    IF FOUND THEN
        RAISE NOTICE 'under REPLICA IDENTITY FULL, %', ces_internal.identity_cost_text(worst.member, worst.bytes)
            USING HINT = 'If nothing needs the old values, stream the table with replica_identity => ''key'' alone, which logs no more than an untracked table does.';
    END IF;
END $$;
