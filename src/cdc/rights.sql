-- Keeps a change table from giving anyone more than its source does.

-- ANALYZE runs as the table's owner, who is a superuser, and calls functions of each column's type,
-- such as a range's subtype_diff.  And pg_stats shows values to whoever has a grant, even one that
-- has lapsed.  So a captured column gets no statistics.
CREATE FUNCTION ces_internal.skip_analysis_of_values(change_table regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    column_name name;
BEGIN
    FOR column_name IN SELECT attname FROM pg_attribute
                       WHERE attrelid = change_table AND attnum > 0 AND NOT attisdropped
                         AND (NOT starts_with(attname, '__$') OR ces_internal.is_users_type(atttypid))
                         AND attstattarget IS DISTINCT FROM 0 LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 0', change_table, column_name);
    END LOOP;
END $$;

-- The database's owner gets the change table of a source that it owns, and loses it, with whatever it
-- has granted, once it may not read the source.  access.c covers the losses that no DDL on the source
-- tells of.
CREATE FUNCTION ces_internal.follow_source_owner(source regclass, change_table regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    database_owner oid := (SELECT datdba FROM pg_database WHERE datname = current_database());
    is_granted boolean := has_table_privilege('pg_database_owner', change_table, 'SELECT WITH GRANT OPTION');
BEGIN
    IF pg_has_role(database_owner, (SELECT relowner FROM pg_class WHERE oid = source), 'USAGE') THEN
        IF NOT is_granted THEN
            EXECUTE format('GRANT SELECT ON %s TO pg_database_owner WITH GRANT OPTION', change_table);
        END IF;
    ELSIF is_granted AND NOT has_table_privilege(database_owner, source, 'SELECT') THEN
        EXECUTE format('REVOKE SELECT ON %s FROM pg_database_owner CASCADE', change_table);
    END IF;
END $$;

-- Takes from a table or routine that was just made whatever ALTER DEFAULT PRIVILEGES gave it.
CREATE FUNCTION ces_internal.revoke_default_grants(kind text, object text, acl aclitem[], owner oid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    grantees text := (SELECT string_agg(DISTINCT coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), ', ')
                      FROM aclexplode(nullif(acl, '{}')) WHERE grantee <> owner);
BEGIN
    IF grantees IS NOT NULL THEN
        EXECUTE format('REVOKE ALL ON %s %s FROM %s', kind, object, grantees);
    END IF;
END $$;

-- A new table is its owner's alone.
CREATE FUNCTION ces_internal.reset_table_privileges(target regclass) RETURNS void
BEGIN ATOMIC
    SELECT ces_internal.revoke_default_grants('TABLE', target::text, relacl, relowner) FROM pg_class WHERE oid = target;
END;

-- Anyone may call a new routine.  Those that read changes check their caller themselves.
CREATE FUNCTION ces_internal.reset_routine_privileges(target regprocedure) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.revoke_default_grants('ROUTINE', target::text, proacl, proowner)
    FROM pg_proc WHERE oid = target AND proacl IS NOT NULL;
    IF FOUND THEN
        EXECUTE format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', target);
    END IF;
END $$;
