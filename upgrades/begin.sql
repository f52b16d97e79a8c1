\echo Use "ALTER EXTENSION ces UPDATE" to load this file. \quit

-- Every update begins by clearing the way for the routines and views to be defined again.

-- As in schemas.sql, this keeps ALTER DEFAULT PRIVILEGES away until privileges.sql has run.
UPDATE pg_default_acl SET defaclrole = 0 WHERE defaclrole = (SELECT oid FROM pg_roles WHERE rolname = current_user);

CREATE SCHEMA ces_upgrade;

-- The extension's routines and relations.  The routines of type ces.flag are made once, with it.
CREATE VIEW ces_upgrade.members AS
SELECT o.*, (pg_identify_object(o.catalog, o.id, 0)).identity, o.schema = 'ces_internal'::regnamespace AS is_internal
FROM (SELECT tableoid, oid, pronamespace::regnamespace, proname, 'ROUTINE', proowner, proacl, acldefault('f', proowner)
      FROM pg_proc WHERE pronamespace <> 'ces'::regnamespace OR proname NOT IN ('flag', 'flag_in', 'flag_out')
      UNION ALL
      SELECT tableoid, oid, relnamespace, relname, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, relowner, relacl,
             acldefault('r', relowner)
      FROM pg_class WHERE relkind IN ('r', 'v')
      UNION ALL
      SELECT t.tableoid, t.oid, typnamespace, typname, 'TYPE', typowner, NULL, NULL
      FROM pg_type AS t JOIN pg_class AS c ON c.oid = t.typrelid AND c.relkind = 'c'
     ) AS o (catalog, id, schema, name, kind, owner, acl, default_acl)
JOIN pg_depend AS d ON (d.classid, d.objid, d.deptype) = (o.catalog, o.id, 'e')
JOIN pg_extension AS e ON e.oid = d.refobjid AND e.extname = 'ces'
WHERE o.schema <> 'ces_upgrade'::regnamespace;

-- Most of those are about to go.
CREATE TABLE ces_upgrade.former_members AS TABLE ces_upgrade.members;

-- A GRANT in this script would undo a user's REVOKE.  It would also record all of the object's
-- privileges as the extension's own, and pg_dump leaves those out.  No command avoids that, so we
-- take the users' changes out of the catalog here, and end.sql puts them back.
CREATE TABLE ces_upgrade.changed_privileges AS
SELECT m.catalog, m.id, m.schema, m.name, m.owner, m.acl, i.initprivs AS initial_acl
FROM ces_upgrade.members AS m
LEFT JOIN pg_init_privs AS i ON (i.classoid, i.objoid, i.objsubid) = (m.catalog, m.id, 0)
WHERE NOT m.is_internal AND coalesce(m.acl, m.default_acl) <> coalesce(i.initprivs, m.default_acl);

-- Does to the catalogs what GRANT does, but for pg_init_privs.  Built-in roles get no dependency.
CREATE PROCEDURE ces_upgrade.set_privileges(catalog regclass, id oid, owner oid, acl aclitem[])
LANGUAGE plpgsql AS $$
DECLARE
    database oid := (SELECT oid FROM pg_database WHERE datname = current_database());
BEGIN
    UPDATE pg_proc SET proacl = acl WHERE tableoid = catalog AND oid = id;
    UPDATE pg_class SET relacl = acl WHERE tableoid = catalog AND oid = id;
    DELETE FROM pg_shdepend WHERE (dbid, classid, objid, objsubid, deptype) = (database, catalog, id, 0, 'a');
    INSERT INTO pg_shdepend (dbid, classid, objid, objsubid, refclassid, refobjid, deptype)
    SELECT database, catalog, id, 0, 'pg_authid'::regclass, r.oid, 'a' FROM pg_roles AS r
    WHERE r.oid >= 16384 AND r.oid <> owner
      AND r.oid IN (SELECT unnest(ARRAY[grantee, grantor]) FROM aclexplode(nullif(acl, '{}')));
END $$;

CREATE PROCEDURE ces_upgrade.set_body(routine oid, body text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (SELECT format('CREATE OR REPLACE FUNCTION %s.%I(%s) RETURNS %s LANGUAGE sql %s AS %L',
                           pronamespace::regnamespace, proname, pg_get_function_arguments(oid), pg_get_function_result(oid),
                           CASE provolatile WHEN 'v' THEN 'VOLATILE' WHEN 's' THEN 'STABLE' ELSE 'IMMUTABLE' END, body)
             FROM pg_proc WHERE oid = routine);
END $$;

-- Empties a view or a function's SQL body, so that it depends on nothing and yet keeps its OID.
CREATE PROCEDURE ces_upgrade.hollow_out(m ces_upgrade.members)
LANGUAGE plpgsql AS $$
BEGIN
    IF m.kind = 'VIEW' THEN
        EXECUTE format('CREATE OR REPLACE VIEW %s AS SELECT %s', m.identity,
                       (SELECT string_agg(format('NULL::%s %s AS %I', format_type(atttypid, atttypmod),
                                                 'COLLATE ' || nullif(attcollation, 0)::regcollation, attname),
                                          ', ' ORDER BY attnum)
                        FROM pg_attribute WHERE attrelid = m.id));
    ELSIF m.kind = 'ROUTINE' AND (SELECT prosqlbody IS NOT NULL FROM pg_proc WHERE oid = m.id) THEN
        CALL ces_upgrade.set_body(m.id, 'SELECT');
    END IF;
END $$;

CREATE FUNCTION ces_upgrade.drop_if_unused(kind text, identity text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DROP %s %s', kind, identity);
    RETURN true;
EXCEPTION WHEN dependent_objects_still_exist THEN
    RETURN false;
END $$;

-- Frees the name of a public function whose parameters or result are about to change.  If a user's
-- object depends on the function, it stays as NAME_before_VERSION and calls its successor.  It then
-- leaves the extension, so that pg_dump carries it along with that object.
CREATE PROCEDURE ces_upgrade.retire(routine regproc)
LANGUAGE plpgsql AS $$
DECLARE
    p pg_proc := (SELECT q FROM pg_proc AS q WHERE q.oid = routine);
    successor text := routine;
    suffix text := (SELECT '_before_' || replace(extversion, '.', '_') FROM pg_extension WHERE extname = 'ces');
    arguments text := (SELECT string_agg('$' || n, ', ') FROM generate_series(1, p.pronargs) AS n);
    columns text := (SELECT string_agg(format('f.%I::%s', a.name, format_type(a.type, -1)), ', ' ORDER BY a.place)
                     FROM unnest(p.proargnames, p.proallargtypes, p.proargmodes) WITH ORDINALITY AS a (name, type, mode, place)
                     WHERE a.mode IN ('o', 'b', 't'));
BEGIN
    IF ces_upgrade.drop_if_unused('FUNCTION', routine::regprocedure::text) THEN
        RETURN;
    END IF;
    CALL ces_upgrade.set_body(routine, format('SELECT %s FROM %s(%s) AS f',
                                              coalesce(columns, 'f::' || format_type(p.prorettype, -1)), successor, arguments));
    EXECUTE format('ALTER FUNCTION %s RENAME TO %I', routine, left(p.proname, 63 - length(suffix)) || suffix);

    -- It runs with its caller's rights, so the successor's privileges decide.
    CALL ces_upgrade.set_privileges('pg_proc', p.oid, p.proowner, NULL);
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', routine, format('calls %s for older objects; drop it once none needs it', successor));
    EXECUTE format('ALTER EXTENSION ces DROP FUNCTION %s', routine);
    EXECUTE format('ALTER FUNCTION %s DEPENDS ON EXTENSION ces', routine);
END $$;

-- Public objects keep their OIDs, which users' objects refer to.  Internal ones go, unless something
-- still needs them, as a public routine needs its result type.  Routines go first, since they use
-- the others' types.
DO $$
DECLARE
    c ces_upgrade.changed_privileges;
    m ces_upgrade.members;
BEGIN
    FOR c IN TABLE ces_upgrade.changed_privileges LOOP
        CALL ces_upgrade.set_privileges(c.catalog, c.id, c.owner, c.initial_acl);
    END LOOP;

    -- We take locks in the order in which a query on a public view does, to avoid deadlocks.  Each DDL
    -- guard first reads one of the two tables, so other sessions' guards wait until we have committed.
    FOR m IN SELECT * FROM ces_upgrade.members WHERE NOT is_internal ORDER BY id DESC LOOP
        CALL ces_upgrade.hollow_out(m);
    END LOOP;
    LOCK TABLE ces.tracked_relation, ces.tracker;
    FOR m IN SELECT * FROM ces_upgrade.members WHERE is_internal ORDER BY id DESC LOOP
        CALL ces_upgrade.hollow_out(m);
    END LOOP;

    FOR m IN SELECT * FROM ces_upgrade.members WHERE is_internal AND kind <> 'TABLE' ORDER BY kind, id DESC LOOP
        PERFORM ces_upgrade.drop_if_unused(m.kind, m.identity);
    END LOOP;
END $$;

-- CREATE FUNCTION looks a C function up in the loaded library, whatever check_function_bodies says.
-- Until the restart that is the old library, which lacks the new functions.  Only this transaction
-- sees the check turned off, and end.sql turns it on again.
UPDATE pg_language SET lanvalidator = 0 WHERE lanname = 'c';

