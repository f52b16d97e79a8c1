-- DDL as a group with values=sqlserver sees it.  An earlier library has no such group, so it never gets to the C.

-- Two types spell equal texts alike if they have the same "spelling".
CREATE FUNCTION ces_internal.as_sqlserver(type text, input text, OUT type_name text, OUT value text, OUT spelling oid)
LANGUAGE c AS 'MODULE_PATHNAME', 'ces_sql_as_sqlserver';

-- ddl/retype.c compares PostgreSQL's texts, which a uuid keeps when it becomes a text.  This marks the changes of
-- type that alter SQL Server's spelling all the same.  Only a truncating mask lets a value's own spelling through.
CREATE FUNCTION ces_internal.with_sqlserver_respellings(changes jsonb[], g ces.group_config, m ces.group_member) RETURNS jsonb[]
LANGUAGE plpgsql AS $$
DECLARE
    change jsonb;
BEGIN
    FOR place IN 1 .. CASE WHEN ces_internal.format_option(g, 'values') = 'sqlserver' THEN cardinality(changes) ELSE 0 END LOOP
        change := changes[place];
        CONTINUE WHEN change->>'operation' <> 'ALTER_COLUMN_TYPE' OR ces_internal.mask_of(m, change->>'column') NOT LIKE 'truncate:%';
        change := ces_internal.masked_change(m.relid, change, NULL, ces_internal.mask_of(m, change->>'column'));
        IF (ces_internal.as_sqlserver(change->>'type', NULL)).spelling
           <> (ces_internal.as_sqlserver(change->>'new_type', NULL)).spelling AND ces_internal.has_rows(m.relid) THEN
            changes[place] := changes[place] || '{"respells": "text"}';
        END IF;
    END LOOP;
    RETURN changes;
END $$;

-- Returns a change with the type names, and the new column's value, that the group's rows have.
CREATE FUNCTION ces_internal.spelled_change(m ces.group_member, change jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT change ? 'type' OR NOT EXISTS (SELECT FROM ces.group_config AS g
                                          WHERE group_id = m.group_id AND ces_internal.format_option(g, 'values') = 'sqlserver') THEN
        RETURN change;
    END IF;
    -- A column's type may have been dropped along with it.
    RETURN change || jsonb_strip_nulls(
        (SELECT jsonb_build_object('type', s.type_name, 'value', s.value,
                                   'new_type', (ces_internal.as_sqlserver(change->>'new_type', NULL)).type_name)
         FROM ces_internal.as_sqlserver(CASE WHEN to_regtype(change->>'type') IS NOT NULL THEN change->>'type' END, change->>'value') AS s));
END $$;
