-- What a stream group may ask of a table that keeps its own replica identity.
--
-- The log then has nothing of an old row but that identity's columns, and a group needs some columns
-- of every old row.  A table is admitted only if the first include the second.  Where they do not in
-- a partition or a child, or no longer do after a migration, that table has the full identity for
-- as long as it takes.

CREATE FUNCTION ces_internal.chosen_identity(replica_identity text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    choice text := lower(btrim(coalesce(replica_identity, 'full'), E' \t\r\n'));
BEGIN
    IF choice NOT IN ('full', 'key') THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL, format('unrecognized replica_identity "%s"', replica_identity),
                                  'The choices are ''full'' and ''key''.');
    END IF;
    RETURN choice;
END $$;

-- Returns the columns that the group needs of an old row, and why.
CREATE FUNCTION ces_internal.identity_needs(m ces.group_member) RETURNS TABLE (name text, purpose text)
LANGUAGE plpgsql STABLE ROWS 2 AS $$
BEGIN
    RETURN QUERY
    SELECT unnest(coalesce(m.key_columns, ces_internal.primary_key_columns(m.relid))), 'is in the key of its records'
    UNION ALL SELECT unnest(m.filter_columns), 'is read by the row filter'
    UNION ALL SELECT attname::text, 'chooses the partition of its records' FROM pg_attribute
              WHERE attrelid = m.relid AND attname = m.partition_column;
END $$;

-- Returns why the own identity of the member's table, or of one below it, will not do; or NULL.
CREATE FUNCTION ces_internal.identity_shortfall(m ces.group_member, leaf regclass) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    logged text[] := ces_internal.own_identity_columns(leaf);
BEGIN
    IF logged IS NULL THEN
        RETURN 'its replica identity is not a primary key or unique index that is checked at once';
    END IF;
    RETURN (SELECT format('column "%s" %s, and is not in its replica identity', name, purpose)
            FROM ces_internal.identity_needs(m) WHERE name <> ALL (logged) LIMIT 1);
END $$;

-- The same, for all the groups that have the table under the key identity.
CREATE FUNCTION ces_internal.key_identity_shortfall(leaf regclass) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT shortfall FROM ces.group_member AS m, ces_internal.identity_shortfall(m, leaf) AS shortfall
            WHERE m.relid = ANY (ARRAY(SELECT ces_internal.lineage(leaf))) AND m.replica_identity = 'key'
              AND shortfall IS NOT NULL LIMIT 1);
END $$;

-- apply_tracking() calls this if no tracker asks for the full identity.  Returns whether it has had
-- to be set all the same.
CREATE FUNCTION ces_internal.apply_key_identity(member regclass) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    shortfall text := ces_internal.key_identity_shortfall(member);
BEGIN
    IF shortfall IS NULL THEN
        PERFORM ces_internal.leave_identity(member);
    ELSIF ces_internal.strengthen_identity(member) THEN
        RAISE NOTICE 'table % now has REPLICA IDENTITY FULL, because %', member, shortfall
            USING DETAIL = 'It gets its own identity back once that will do for replica_identity => ''key''.';
        RETURN true;
    END IF;
    RETURN false;
END $$;

-- The guards call this before a statement, for a table that no tracker needs the full identity of.
-- DROP INDEX CONCURRENTLY would leave its writers without any identity before we could give it another.
CREATE FUNCTION ces_internal.guard_key_identity(note jsonb) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.fail('dependent_objects_still_exist', CES_ERROR_SCHEMA_CHANGE,
                              format('cannot drop index %s, which is the replica identity of table %s, tracked by %s',
                                     x.indexrelid::regclass, x.indrelid::regclass, ces_internal.guarding_tracker(note)),
                              'Give the table another replica identity first.')
    FROM pg_index AS x JOIN pg_class AS c ON c.oid = x.indexrelid
    WHERE note->>'intent' = 'drop index' AND x.indrelid = (note->>'relid')::oid AND x.indisreplident AND c.relname = note->>'subject';
END $$;

-- And this after the statement.
CREATE FUNCTION ces_internal.follow_key_identity(note jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    root regclass := (note->>'relid')::oid;
    shortfall text := ces_internal.key_identity_shortfall(root);
BEGIN
    IF note->>'intent' = 'weaken identity' AND shortfall IS NOT NULL THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', CES_ERROR_SCHEMA_CHANGE,
                                  format('cannot weaken the replica identity of table %s, which is tracked by %s',
                                         root, ces_internal.guarding_tracker(note)),
                                  format('After this statement, %s.', shortfall));
    END IF;

    -- Most statements change nothing here, and are spared the writes and the lock.
    IF EXISTS (SELECT FROM ces_internal.family(root) AS member JOIN pg_class AS c ON c.oid = member
               JOIN ces.tracked_relation AS t ON t.relid = member
               WHERE CASE WHEN ces_internal.key_identity_shortfall(member) IS NULL THEN t.replica_identity <> 'f'
                          ELSE c.relreplident <> 'f' END) THEN
        PERFORM ces_internal.lock_writers_out(root);
        PERFORM ces_internal.apply_tracking(root);
    END IF;
END $$;

-- The member's other settings must be in place.
CREATE FUNCTION ces_internal.with_identity(m ces.group_member, replica_identity text) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
DECLARE
    shortfall text;
BEGIN
    m.replica_identity := ces_internal.chosen_identity(replica_identity);
    IF m.replica_identity = 'full' THEN
        RETURN m;
    ELSIF m.include_old_values OR NOT m.include_all_columns THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL,
                                  format('cannot send %s with replica_identity => ''key''',
                                         CASE WHEN m.include_old_values THEN 'old values' ELSE 'only the changed columns' END),
                                  'The log then has nothing of the old row but its key. Leave out include_old_values and include_all_columns.');
    END IF;

    -- Without old values, a consumer can find a row only by its key.
    IF m.key_columns IS NULL AND ces_internal.primary_key_columns(m.relid) IS NULL THEN
        m.key_is_given := true;
        m := ces_internal.with_key(m, ces_internal.own_identity_columns(m.relid));
    END IF;

    shortfall := ces_internal.identity_shortfall(m, m.relid);
    IF shortfall IS NOT NULL THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', CES_ERROR_UNSUPPORTED_TABLE,
                                  format('cannot stream %s with replica_identity => ''key'', because %s', m.relid, shortfall),
                                  'Change that with ALTER TABLE, or leave replica_identity out.');
    END IF;
    RETURN m;
END $$;
