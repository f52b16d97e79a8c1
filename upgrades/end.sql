
-- Every update ends by putting back what begin.sql took away.

UPDATE pg_language SET lanvalidator = 'fmgr_c_validator'::regproc WHERE lanname = 'c';

-- Objects are matched by name, because a routine with a new parameter is a new object.
DO $$
DECLARE
    c record;
BEGIN
    FOR c IN SELECT m.catalog, m.id, m.kind, m.identity, p.owner, p.acl
             FROM ces_upgrade.changed_privileges AS p JOIN ces_upgrade.members AS m USING (catalog, schema, name) LOOP
        EXECUTE format('ALTER %s %s OWNER TO %s', c.kind, c.identity, c.owner::regrole);
        CALL ces_upgrade.set_privileges(c.catalog, c.id, c.owner, c.acl);
    END LOOP;
END $$;

-- Workers of the old library compare the versions when they next read their settings, and stop.
SELECT ces_internal.notify_workers() WHERE ces_internal.is_loaded();

DROP ROUTINE ces_upgrade.set_privileges, ces_upgrade.set_body, ces_upgrade.hollow_out, ces_upgrade.drop_if_unused,
             ces_upgrade.retire;
DROP TABLE ces_upgrade.changed_privileges, ces_upgrade.former_members;
DROP VIEW ces_upgrade.members;
DROP SCHEMA ces_upgrade;
