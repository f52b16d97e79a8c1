-- Keeps the copies of mirrored tables right when DDL changes what their rows read as.
--
-- A table is mirrored from its first snapshot on, because someone then keeps a copy of it.  The DDL's own
-- transaction asks for the next snapshot, so the request is as durable as the change.  Each request replaces the
-- one before, and the worker lets one that DDL made wait a little (job.c).  So a run of statements costs one snapshot.

CREATE FUNCTION ces_internal.is_mirrored(root regclass, group_name text) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM ces.group_member AS m JOIN ces.group_config AS g USING (group_id)
               WHERE m.relid = root AND g.name = group_name AND m.mirrored);

-- Returns whether a RENAME_TABLE gives the table's records another topic or another key.  Debezium's key
-- has the table's name only in its schema.
CREATE FUNCTION ces_internal.moves_records(ddl ces_internal.ddl, g ces.group_config, change jsonb) RETURNS boolean STABLE
RETURN (g).topic LIKE '%{table}%' AND change->>'new_tbl' <> (ddl).table_name
    OR (g).topic LIKE '%{schema}%' AND change->>'new_schema' <> (ddl).schema_name
    OR CASE (ces_internal.partition_schemes())[(g).partition_scheme]
           WHEN 'PrimaryKey' THEN NOT ces_internal.has_debezium_keys(g) OR ces_internal.has_key_schemas(g)
           WHEN 'Table' THEN true
           ELSE ces_internal.has_key_schemas(g) END;

-- Returns whether a change, as the group's consumers see it, leaves the records that they have out of date.
-- A partition that has gone may have had all of the table's rows, and the snapshot's end then says so.
CREATE FUNCTION ces_internal.outdates_copy(ddl ces_internal.ddl, g ces.group_config, m ces.group_member, change jsonb)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE change->>'operation'
        WHEN 'ADD_COLUMN' THEN ((change->'changes_values')::boolean OR change->>'value' IS NOT NULL) AND ces_internal.has_rows(m.relid)
        WHEN 'DROP_COLUMN' THEN NOT m.ddl_events AND ces_internal.has_rows(m.relid)
        WHEN 'RENAME_COLUMN' THEN ces_internal.has_rows(m.relid)
        WHEN 'ALTER_COLUMN_TYPE' THEN change->>'respells' = 'text' OR change->>'respells' = 'debezium' AND ces_internal.has_debezium_keys(g)
        WHEN 'CHANGE_KEY' THEN ces_internal.has_rows(m.relid)
        WHEN 'RENAME_TABLE' THEN ces_internal.moves_records(ddl, g, change) AND ces_internal.has_rows(m.relid)
        WHEN 'TRUNCATE' THEN (change->'has_rows')::boolean
        WHEN 'TRUNCATE_PARTITION' THEN true
        ELSE change->>'operation' LIKE '%PARTITION' AND (change->'has_rows')::boolean
    END IS TRUE;
END $$;

CREATE FUNCTION ces_internal.send_again(g ces.group_config, member regclass, change jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.start_snapshot(g, member);
    UPDATE ces.snapshot_request SET caused_by = change->>'operation' WHERE group_id = g.group_id AND relid = member;
END $$;

-- Call this when a statement has run, for each change that the group's consumers see.
CREATE FUNCTION ces_internal.keep_mirrored(ddl ces_internal.ddl, g ces.group_config, m ces.group_member, change jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF m.mirrored AND ces_internal.outdates_copy(ddl, g, m, change) THEN
        PERFORM ces_internal.send_again(g, m.relid, change);
    END IF;
END $$;

-- Whoever writes a table's request holds its row of ces.group_member.  This takes that row, and marks it.
CREATE FUNCTION ces_internal.begin_mirroring(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM ces.group_member WHERE relid = member AND group_id = g.group_id FOR UPDATE;
    UPDATE ces.group_member SET mirrored = true WHERE relid = member AND group_id = g.group_id AND NOT mirrored;
END $$;

-- Call this before writing the requests of a whole group.  It takes all of the rows or none, because a migration
-- that has one of them may come to want another, and would be the deadlock's victim.
CREATE FUNCTION ces_internal.hold_members(g ces.group_config) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        BEGIN
            PERFORM FROM ces.group_member WHERE group_id = g.group_id FOR UPDATE NOWAIT;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.05);
        END;
    END LOOP;
END $$;
