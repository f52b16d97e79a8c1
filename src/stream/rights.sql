-- Keeps the database's owner from getting, through a stream group, rows that it may not read.  The
-- routines check what they can; event/rights.c judges each row as it is sent.

-- Returns NULL if there is no such table.  ces_may_read_table() is the same rule in C.
CREATE FUNCTION ces_internal.may_read_table(reader oid, relid oid) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT pg_has_role(reader, t.relowner, 'USAGE')
                   OR has_schema_privilege(reader, t.relnamespace, 'USAGE') AND has_table_privilege(reader, t.oid, 'SELECT')
                      AND ces_internal.sees_every_row(reader, t.oid)
            FROM pg_class AS t WHERE t.oid = relid);
END $$;

-- "action" is a phrase such as 'redirect'.
CREATE FUNCTION ces_internal.require_table_reader(g ces.group_config, relid regclass, action text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT ces_internal.may_read_table(ces_internal.caller(), relid) THEN
        PERFORM ces_internal.fail('insufficient_privilege', CES_ERROR_PERMISSION_DENIED,
                                  format('permission denied to %s stream group "%s", which has table %s', action, g.name, relid),
                                  'That could expose the table''s rows, so you must own it or be able to read all of it.');
    END IF;
END $$;

-- Call this when a group has been given its type, location or credential.  A superuser answers for
-- the destination only by giving the location.  What was shared with the former one is not shared
-- with the new.
CREATE FUNCTION ces_internal.record_chooser(g ces.group_config, gives_location boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    chooser oid := (SELECT oid FROM pg_roles WHERE oid = ces_internal.caller() AND NOT rolsuper);
BEGIN
    IF chooser IS NOT NULL OR gives_location THEN
        UPDATE ces.group_config SET chosen_by = chooser WHERE group_id = g.group_id AND chosen_by IS DISTINCT FROM chooser;
        UPDATE ces.group_member SET shared_with = NULL WHERE group_id = g.group_id AND shared_with IS NOT NULL;
    END IF;
END $$;

-- Returns the role that answers for the group's destination, or NULL if a superuser chose it.
CREATE FUNCTION ces_internal.chooser_of(g ces.group_config) RETURNS oid STABLE
RETURN (SELECT coalesce((SELECT oid FROM pg_roles WHERE oid = (g).chosen_by), datdba)
        FROM pg_database WHERE datname = current_database() AND (g).chosen_by IS NOT NULL);

-- A table's owner may add it to a group whose chooser may not read it, and so shares it with that role.
CREATE FUNCTION ces_internal.with_sharing(m ces.group_member, g ces.group_config) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF g.chosen_by IS NOT NULL AND NOT ces_internal.may_read_table(ces_internal.chooser_of(g), m.relid) THEN
        m.shared_with := g.chosen_by;
        RAISE WARNING 'role % may not read table %, but chose where stream group "%" sends it',
                      ces_internal.chooser_of(g)::regrole, m.relid, g.name;
    END IF;
    RETURN m;
END $$;
