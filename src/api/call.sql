-- How public routines are made.  Their bodies, and all that those call, run as a superuser with
-- search_path = pg_catalog, pg_temp; see call.c.

CREATE FUNCTION ces_internal.caller() RETURNS oid
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'ces_caller';

CREATE FUNCTION ces_internal.caller_schemas() RETURNS oid[]
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'ces_caller_schemas';

-- Calls "body", which takes and returns a value of the argument's type, with those two answering as given.
CREATE FUNCTION ces_internal.call_for(role oid, schemas oid[], body regproc, argument anyelement) RETURNS anyelement
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_call_for';

-- Defines a public routine with the same parameters and result as "body".  An update cannot replace
-- a routine whose parameters or result have changed, so that one is first moved out of the way.
CREATE PROCEDURE ces_internal.define_like(body regproc, public_name text, definition text, description text)
LANGUAGE plpgsql AS $$
DECLARE
    former regproc := to_regproc(public_name);
BEGIN
    IF pg_get_function_identity_arguments(former) <> pg_get_function_identity_arguments(body)
       OR pg_get_function_result(former) <> pg_get_function_result(body) THEN
        CALL ces_upgrade.retire(former);
    END IF;
    EXECUTE format('CREATE OR REPLACE FUNCTION %s(%s) RETURNS %s %s %s', public_name,
                   pg_get_function_arguments(body), pg_get_function_result(body),
                   (SELECT CASE provolatile WHEN 'v' THEN 'VOLATILE' ELSE 'STABLE' END FROM pg_proc WHERE oid = body),
                   definition);
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', public_name, description);
END $$;

-- Makes the public routine "public_name", whose body is the function of that name in ces_internal.
-- "access" is 'to_configure', 'to_inspect', 'by_anyone' or 'by_anyone_remembered'.  Write both names
-- with their schemas, so that a search for either leads here.
CREATE PROCEDURE ces_internal.publish(public_name text, access text, description text, alias text DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    body regproc := 'ces_internal.' || split_part(public_name, '.', 2);
    arguments text := (SELECT string_agg('$' || n, ', ') FROM pg_proc, generate_series(1, pronargs) AS n WHERE oid = body);
BEGIN
    CALL ces_internal.define_like(body, public_name, format('LANGUAGE c AS %L, %L', 'MODULE_PATHNAME', 'ces_call_' || access),
                                  description);
    IF alias IS NOT NULL THEN
        CALL ces_internal.define_like(body, alias, format('BEGIN ATOMIC SELECT * FROM %s(%s); END', public_name, arguments),
                                      description);
    END IF;
END $$;
