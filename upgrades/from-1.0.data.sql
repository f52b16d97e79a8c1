-- The changes to what 1.0 stored that need the new routines; see README.md.

SELECT ces_internal.skip_analysis_of_values(change_table) FROM ces.capture_instance;
DELETE FROM pg_statistic USING pg_attribute, ces.capture_instance
WHERE (starelid, staattnum) = (attrelid, attnum) AND attrelid = change_table AND attstattarget = 0;
-- Columns get their numbers.  A filter that has lost a column already has none to hold on to.
SELECT ces_internal.store_columns(ces_internal.with_numbers(m)) FROM ces.group_member AS m
WHERE coalesce(included_columns, excluded_columns, filter_columns) IS NOT NULL AND ces_internal.lost_column(m) IS NULL;

-- The old library lacks the C function.  The stream worker does this after the restart then.
DO $$
BEGIN
    PERFORM ces_internal.reseal_secrets();
EXCEPTION WHEN undefined_function THEN
    NULL;
END $$;
-- 1024 kB was both the default and the most for records that cannot be split.
UPDATE ces.group_config SET max_message_size_kb = 102400
WHERE encoding = 'Debezium' AND destination_type = 'Kafka' AND max_message_size_kb = 1024;
-- Topics that collide already are left as they are.
SELECT ces_internal.take_topic(g, m.relid, must_be_free => false)
FROM ces.group_member AS m JOIN ces.group_config AS g USING (group_id);

-- Query functions get their columns' collations, unless a user has built on them or changed their
-- privileges.  What a script creates joins the extension, and these must not.
DO $$
DECLARE
    i ces.capture_instance;
    kind text;
BEGIN
    FOR i IN SELECT * FROM ces.capture_instance AS c
             WHERE ces_internal.result_definitions(c, 'all', c.change_table, false) <> ces_internal.result_definitions(c, 'all', NULL, false)
               AND NOT EXISTS (SELECT FROM ces_internal.query_kinds(c) AS k JOIN pg_proc AS p
                                                ON p.oid = to_regprocedure(ces_internal.query_function(c.name, k))
                               WHERE p.proacl IS NOT NULL
                                  OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = p.oid)) LOOP
        PERFORM ces_internal.define_query_functions(i);
        FOR kind IN SELECT ces_internal.query_kinds(i) LOOP
            EXECUTE 'ALTER EXTENSION ces DROP FUNCTION ' || ces_internal.query_function(i.name, kind);
            EXECUTE 'ALTER EXTENSION ces DROP TYPE ' || ces_internal.result_type_name(i.name, kind);
        END LOOP;
    END LOOP;
END $$;

-- 1.0 left out children by INHERITS.  One that cannot be tracked must not fail the update.
DO $$
DECLARE
    t record;
BEGIN
    FOR t IN SELECT DISTINCT k.relid AS parent, child
             FROM ces.tracker AS k JOIN pg_class AS c ON c.oid = k.relid, ces_internal.family(k.relid) AS child
             WHERE c.relkind = 'r' AND c.relhassubclass AND child NOT IN (SELECT relid FROM ces.tracked_relation) LOOP
        BEGIN
            PERFORM ces_internal.check_trackable(t.parent), ces_internal.check_trackable(t.child);
            EXECUTE format('LOCK TABLE ONLY %s IN SHARE ROW EXCLUSIVE MODE', t.child);
            PERFORM ces_internal.strengthen_identity(t.child);
            RAISE WARNING 'changes to % now count as changes to %', t.child, t.parent
                USING HINT = 'Consumers lack the rows that it has already. Take a snapshot, or load the table again.';
        EXCEPTION WHEN wrong_object_type OR object_not_in_prerequisite_state THEN
            RAISE WARNING 'table % has a child, %, that is not tracked', t.parent, t.child USING DETAIL = SQLERRM;
        END;
    END LOOP;
END $$;

SELECT ces_internal.list_naming_columns(relid) FROM ces.tracker;
-- 1.0 did not record who chose a destination.  It can have been the database's owner, unless the group has
-- a table which that role may not read.
UPDATE ces.group_config AS g SET chosen_by = r.oid FROM pg_database AS d JOIN pg_roles AS r ON r.oid = d.datdba
WHERE d.datname = current_database() AND NOT r.rolsuper
  AND NOT EXISTS (SELECT FROM ces.group_member AS m WHERE m.group_id = g.group_id AND NOT ces_internal.may_read_table(r.oid, m.relid));
SELECT ces_internal.invalidate('ces.group_config');
UPDATE ces.set_aside_request AS r SET relid = c.oid, reader = pg_get_userbyid(c.relowner)
FROM pg_class AS c WHERE c.oid::regclass::text = r.object_name;
