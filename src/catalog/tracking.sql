-- Starts and stops tracking a table.  A stream group or a capture instance that tracks a table is its
-- tracker.  It needs the table to log whole old rows, unless it is a group that makes do with the key.
--
-- ces.tracked_relation has the identity to go back to.  That is 'f' where we have changed nothing.

CREATE FUNCTION ces_internal.set_replica_identity(relid regclass, identity "char", identity_index oid)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_set_replica_identity';
CREATE FUNCTION ces_internal.check_writable(relid regclass) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_check_writable';
CREATE FUNCTION ces_internal.invalidate(relid regclass) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_invalidate';

-- Returns what a publication would make UPDATE and DELETE on the table say, or NULL if they work.
CREATE FUNCTION ces_internal.write_obstacle(relid regclass) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    reason text;
BEGIN
    PERFORM ces_internal.check_writable(relid);
    RETURN NULL;
EXCEPTION WHEN invalid_column_reference OR object_not_in_prerequisite_state THEN
    GET STACKED DIAGNOSTICS reason = PG_EXCEPTION_DETAIL;
    RETURN reason;
END $$;

CREATE FUNCTION ces_internal.check_trackable(relid regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    kind text := (
        SELECT CASE WHEN relkind = 'v' THEN 'a view'
                    WHEN relkind = 'm' THEN 'a materialized view'
                    WHEN relkind = 'f' THEN 'a foreign table'
                    WHEN relkind NOT IN ('r', 'p') THEN 'not a table'
                    WHEN relpersistence = 'u' THEN 'an unlogged table'
                    WHEN relpersistence = 't' THEN 'a temporary table'
                    WHEN oid < 16384 THEN 'a system table'
                    WHEN relnamespace IN ('ces'::regnamespace, 'cdc'::regnamespace) THEN 'one of the extension''s own tables'
                    WHEN ces_internal.is_hypertable(relid) THEN 'a TimescaleDB hypertable'
                    WHEN relam NOT IN (0, (SELECT oid FROM pg_am WHERE amname = 'heap'))
                    THEN format('a table of access method %I, not heap', (SELECT amname FROM pg_am WHERE oid = relam))
               END
        FROM pg_class WHERE oid = relid);
BEGIN
    IF kind IS NOT NULL THEN
        PERFORM ces_internal.fail('wrong_object_type', CES_ERROR_UNSUPPORTED_TABLE,
                                  format('cannot track changes to %s, which is %s', relid, kind),
                                  'Only ordinary and partitioned tables that are logged, and whose partitions and children are too, can be tracked.');
    END IF;
END $$;

CREATE FUNCTION ces_internal.require_table_owner(relid regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT pg_has_role(ces_internal.caller(), (SELECT relowner FROM pg_class WHERE oid = relid), 'USAGE') THEN
        PERFORM ces_internal.fail('insufficient_privilege', CES_ERROR_PERMISSION_DENIED,
                                  format('must be owner of table %s', relid),
                                  'Tracking a table exposes all of its rows, so it takes the owner of both the database and the table.');
    END IF;
END $$;

-- Returns whether the identity had to change.  The row is written even if it exists, so that a
-- transaction whose snapshot misses the new tracker fails rather than weakens the identity.
CREATE FUNCTION ces_internal.strengthen_identity(member regclass) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    former "char" := (SELECT relreplident FROM pg_class WHERE oid = member);
    obstacle text;
BEGIN
    PERFORM ces_internal.check_trackable(member);
    INSERT INTO ces.tracked_relation AS t
    VALUES (member, former, (SELECT c.relname FROM pg_index AS i JOIN pg_class AS c ON c.oid = i.indexrelid
                             WHERE i.indrelid = member AND i.indisreplident))
    ON CONFLICT (relid) DO UPDATE
    SET replica_identity = CASE t.replica_identity WHEN 'f' THEN excluded.replica_identity ELSE t.replica_identity END,
        identity_index = CASE t.replica_identity WHEN 'f' THEN excluded.identity_index ELSE t.identity_index END;
    IF former = 'f' THEN
        RETURN false;
    END IF;

    PERFORM ces_internal.check_identity_is_free(member), ces_internal.warn_of_huge_rows(member);
    PERFORM ces_internal.set_replica_identity(member, 'f', 0);
    obstacle := ces_internal.write_obstacle(member);
    IF obstacle IS NOT NULL THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', CES_ERROR_UNSUPPORTED_TABLE,
                                  format('cannot track %s, because a publication would then make its updates and deletes fail', member),
                                  'Tracking needs REPLICA IDENTITY FULL. ' || obstacle || ' Publish all of the table''s columns, or stream it with replica_identity => ''key''.');
    END IF;
    RETURN true;
END $$;

-- The identity stays full if its index is gone, or if a publication has come to rely on it.
CREATE FUNCTION ces_internal.restore_identity(member regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    saved ces.tracked_relation;
    index_id oid;
BEGIN
    DELETE FROM ces.tracked_relation WHERE relid = member RETURNING * INTO saved;
    IF saved.identity_index IS NOT NULL THEN
        SELECT i.indexrelid INTO index_id FROM pg_index AS i JOIN pg_class AS c ON c.oid = i.indexrelid
        WHERE i.indrelid = member AND c.relname = saved.identity_index AND i.indisunique AND i.indimmediate
          AND i.indpred IS NULL AND i.indexprs IS NULL
          AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = member AND attnum = ANY (i.indkey) AND NOT attnotnull);
    END IF;

    IF saved.replica_identity IN ('d', 'n') OR index_id IS NOT NULL THEN
        PERFORM ces_internal.set_replica_identity(member, saved.replica_identity, coalesce(index_id, 0));
        IF ces_internal.write_obstacle(member) IS NOT NULL THEN
            PERFORM ces_internal.set_replica_identity(member, 'f', 0);
        END IF;
    END IF;
END $$;

-- Returns the index of the replica identity that the table has, or would have if it were not tracked.
-- Where that is the full one, the primary key stands in.
CREATE FUNCTION ces_internal.own_identity_index(member regclass) RETURNS oid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    identity "char" := (SELECT relreplident FROM pg_class WHERE oid = member);
    saved ces.tracked_relation;
BEGIN
    SELECT * INTO saved FROM ces.tracked_relation WHERE relid = member AND identity = 'f';
    RETURN (SELECT x.indexrelid FROM pg_index AS x JOIN pg_class AS c ON c.oid = x.indexrelid
            WHERE x.indrelid = member AND x.indisvalid AND x.indimmediate
              AND CASE coalesce(saved.replica_identity, identity)
                      WHEN 'i' THEN x.indisreplident OR c.relname = saved.identity_index
                      WHEN 'n' THEN false
                      ELSE x.indisprimary END);
END $$;

-- Returns that index's columns, or NULL.
CREATE FUNCTION ces_internal.own_identity_columns(member regclass) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    index_id oid := ces_internal.own_identity_index(member);
BEGIN
    RETURN (SELECT array_agg(a.attname::text ORDER BY k.place)
            FROM pg_index AS x CROSS JOIN unnest(ces_internal.index_key(x)) WITH ORDINALITY AS k (number, place)
            JOIN pg_attribute AS a ON a.attrelid = member AND a.attnum = k.number
            WHERE x.indexrelid = index_id);
END $$;

-- Tracks a table under its own identity.
CREATE FUNCTION ces_internal.leave_identity(member regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.check_trackable(member);
    PERFORM ces_internal.restore_identity(member) FROM pg_class WHERE oid = member AND relreplident = 'f';
    INSERT INTO ces.tracked_relation VALUES (member, 'f', NULL)
    ON CONFLICT (relid) DO UPDATE SET replica_identity = 'f', identity_index = NULL;
END $$;

CREATE FUNCTION ces_internal.trackers_of(member regclass) RETURNS SETOF ces.tracker
LANGUAGE plpgsql STABLE ROWS 1 AS $$
BEGIN
    RETURN QUERY SELECT * FROM ces.tracker WHERE relid = ANY (ARRAY(SELECT ces_internal.lineage(member)));
END $$;

-- Gives the table and all below it the identity that their trackers, or the lack of any, call
-- for, and has the readers look them up again.  Returns whether any was made full.  When a tracker
-- "is_leaving", nothing is taken on, so a child that cannot be tracked is not in its way.
--
-- Sequential scans are off because a plan that was cached while our tables were small would go on
-- scanning them as they grow.  That gives a scan which cannot be avoided a huge cost, which would
-- start the JIT compiler, so that is off too.
CREATE FUNCTION ces_internal.apply_tracking(root regclass, is_leaving boolean DEFAULT false) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    member regclass;
    needs_full boolean;
    strengthened boolean := false;
BEGIN
    FOR member IN SELECT * FROM ces_internal.family(root) WHERE EXISTS (SELECT FROM pg_class WHERE oid = root) LOOP
        SELECT bool_or(needs_full_identity) INTO needs_full FROM ces.tracker
        WHERE relid = ANY (ARRAY(SELECT ces_internal.lineage(member)));
        IF needs_full IS NULL THEN
            PERFORM ces_internal.restore_identity(member);
        ELSIF is_leaving AND NOT EXISTS (SELECT FROM ces.tracked_relation WHERE relid = member) THEN
            CONTINUE;
        ELSIF needs_full THEN
            strengthened := ces_internal.strengthen_identity(member) OR strengthened;
        ELSE
            strengthened := ces_internal.apply_key_identity(member) OR strengthened;
        END IF;
        PERFORM ces_internal.invalidate(member);
    END LOOP;
    RETURN strengthened;
END $$;

-- Under REPEATABLE READ, family() misses a child that is newer than the transaction's snapshot.
CREATE FUNCTION ces_internal.check_children_are_visible(root regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
       AND NOT ces_internal.latest_family(root) <@ ARRAY(SELECT ces_internal.family(root)::oid) THEN
        PERFORM ces_internal.fail('serialization_failure', NULL,
                                  format('could not serialize access due to a new child of table %s', root),
                                  'The transaction might succeed if retried.');
    END IF;
END $$;

-- Capture stores whole old rows, and would undo for good what the key identity was chosen for.
CREATE FUNCTION ces_internal.check_capture_has_identity(root regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.fail('object_not_in_prerequisite_state', CES_ERROR_UNSUPPORTED_TABLE,
                              format('cannot both capture table %s and stream it with replica_identity => ''key''', member),
                              format('Capture instance "%s" needs REPLICA IDENTITY FULL. Add the table to stream group "%s" with that identity.',
                                     min(t.name) FILTER (WHERE t.feature = 'cdc'), min(t.name) FILTER (WHERE NOT t.needs_full_identity)))
    FROM ces_internal.family(root) AS member, ces_internal.trackers_of(member) AS t
    GROUP BY member HAVING bool_or(t.feature = 'cdc') AND NOT bool_and(t.needs_full_identity);
END $$;

-- Autovacuum cannot see the rows of an open transaction.  One that tracks thousands of tables would go on with the plans
-- that were made for a few, and some of those read a whole group to find one member.
CREATE FUNCTION ces_internal.refresh_statistics() RETURNS void
LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    grown regclass;
BEGIN
    FOR grown IN SELECT c.oid FROM pg_depend AS d JOIN pg_class AS c ON c.oid = d.objid
                 WHERE (d.refclassid, d.refobjid, d.classid) = ('pg_namespace'::regclass, 'ces'::regnamespace, 'pg_class'::regclass)
                   AND c.relkind = 'r' AND pg_stat_get_xact_tuples_inserted(c.oid) > 2 * greatest(c.reltuples, 32) LOOP
        EXECUTE format('ANALYZE (SKIP_LOCKED) %s', grown);
    END LOOP;
END $$;

-- Call check_trackable() and claim_table(), write the feature's own rows, then call this.
CREATE FUNCTION ces_internal.track_table(relid regclass, feature text, name text,
                                         allow_partition_switch boolean, needs_full_identity boolean DEFAULT true)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.check_children_are_visible(relid);
    INSERT INTO ces.tracker (relid, feature, name, allow_partition_switch, needs_full_identity)
    VALUES (relid, feature, name, allow_partition_switch, needs_full_identity);
    IF pg_stat_get_xact_tuples_inserted('ces.tracker'::regclass) % 128 = 127 THEN
        PERFORM ces_internal.refresh_statistics();
    END IF;
    PERFORM ces_internal.list_naming_columns(relid);
    IF feature = 'cdc' OR NOT needs_full_identity THEN
        PERFORM ces_internal.check_capture_has_identity(relid);
    END IF;

    IF ces_internal.apply_tracking(relid) AND needs_full_identity THEN
        RAISE NOTICE 'table % now has REPLICA IDENTITY FULL', relid
            USING DETAIL = 'Updates and deletes log the whole old row for as long as the table is tracked.';
    END IF;
    PERFORM ces_internal.tell_identity_cost(relid);

    IF NOT allow_partition_switch AND (SELECT relkind FROM pg_class WHERE oid = relid) = 'p' THEN
        RAISE NOTICE 'partitions of % that have rows can no longer be attached, detached or dropped', relid
            USING HINT = 'To allow that, as pg_partman''s retention needs, track the table with allow_partition_switch => 1.';
    END IF;
END $$;

CREATE FUNCTION ces_internal.untrack_table(relid regclass, feature text, name text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    DELETE FROM ces.tracker AS t
    WHERE (t.relid, t.feature, t.name) = (untrack_table.relid, untrack_table.feature, untrack_table.name);
    PERFORM ces_internal.list_naming_columns(relid);
    PERFORM ces_internal.apply_tracking(relid, is_leaving => true);
END $$;

-- Call this when restarting a feature, or one of its trackers: it makes up for the DDL that ran
-- while the guards were off.
CREATE FUNCTION ces_internal.resume_tracking(feature text, name text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    root regclass;
BEGIN
    PERFORM ces_internal.list_naming_columns(t.relid) FROM ces.tracker AS t
    WHERE t.feature = resume_tracking.feature AND (resume_tracking.name IS NULL OR t.name = resume_tracking.name);
    FOR root IN
        SELECT DISTINCT t.relid FROM ces.tracker AS t
        WHERE t.feature = resume_tracking.feature AND (resume_tracking.name IS NULL OR t.name = resume_tracking.name)
          AND EXISTS (SELECT FROM ces_internal.family(t.relid) AS member JOIN pg_class AS c ON c.oid = member
                      WHERE c.relreplident <> 'f' OR c.relpersistence <> 'p'
                         OR NOT EXISTS (SELECT FROM ces.tracked_relation AS r WHERE r.relid = member))
    LOOP
        PERFORM ces_internal.claim_table(root);
        PERFORM ces_internal.apply_tracking(root);
    END LOOP;
END $$;
