-- As much of SQL Server's catalog as set-up scripts and CDC clients use to find their way.

-- Another database's tables are out of reach, but its slots have our names for them.
CREATE VIEW sys.databases AS
SELECT d.datname::text AS name, d.oid AS database_id, f.is_streaming AS is_event_stream_enabled,
       f.is_streaming AS is_change_feed_enabled, f.is_capturing AS is_cdc_enabled
FROM pg_database AS d
CROSS JOIN LATERAL (
    SELECT count(*) FILTER (WHERE feature = 'stream')::integer AS is_streaming,
           count(*) FILTER (WHERE feature = 'cdc')::integer AS is_capturing
    FROM (SELECT name FROM ces.feature WHERE d.datname = current_database()
          UNION ALL
          SELECT split_part(s.slot_name, '_', 2) FROM pg_replication_slots AS s
          WHERE d.datname <> current_database() AND s.slot_name ~ ('^ces_[a-z]+_' || d.oid || '$')) AS enabled (feature)
) AS f;
COMMENT ON VIEW sys.databases IS 'each database, and whether it has change event streaming and change data capture enabled';

CREATE VIEW sys.schemas AS
SELECT nspname::text AS name, oid AS schema_id, nspowner AS principal_id FROM pg_namespace;
COMMENT ON VIEW sys.schemas IS 'each schema';

CREATE VIEW sys.objects AS
SELECT o.name::text, o.object_id, o.schema_id, k.type, k.type_desc
FROM (SELECT relname, oid, relnamespace,
             CASE WHEN relkind IN ('r', 'p') THEN 'U' WHEN relkind IN ('v', 'm') THEN 'V'
                  WHEN relkind = 'f' THEN 'ET' WHEN relkind = 'S' THEN 'SO' END
      FROM pg_class
      UNION ALL
      SELECT proname, oid, pronamespace,
             CASE WHEN prokind = 'p' THEN 'P' WHEN prokind = 'a' THEN 'AF' WHEN proretset THEN 'IF' ELSE 'FN' END
      FROM pg_proc) AS o (name, object_id, schema_id, type)
JOIN (VALUES ('U', 'USER_TABLE'), ('V', 'VIEW'), ('ET', 'EXTERNAL_TABLE'), ('SO', 'SEQUENCE_OBJECT'),
             ('P', 'SQL_STORED_PROCEDURE'), ('AF', 'AGGREGATE_FUNCTION'), ('IF', 'SQL_INLINE_TABLE_VALUED_FUNCTION'),
             ('FN', 'SQL_SCALAR_FUNCTION')) AS k (type, type_desc) USING (type)
JOIN pg_namespace AS n ON n.oid = o.schema_id
WHERE n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'sys', 'ces', 'ces_internal');
COMMENT ON VIEW sys.objects IS 'the tables, views, sequences and routines that are not PostgreSQL''s or the workings of ces';

CREATE VIEW sys.tables AS
SELECT o.*, (o.schema_id = 'cdc'::regnamespace)::integer AS is_ms_shipped,
       (EXISTS (SELECT FROM ces.tracker AS t WHERE t.relid = o.object_id AND t.feature = 'stream'))::integer AS is_replicated,
       (EXISTS (SELECT FROM ces.tracker AS t WHERE t.relid = o.object_id AND t.feature = 'cdc'))::integer AS is_tracked_by_cdc
FROM sys.objects AS o WHERE o.type = 'U';
COMMENT ON VIEW sys.tables IS 'each table, and whether it was added to a stream group or has a capture instance';

-- A domain counts as its base type.  max_length is in characters for a string with a limit, in bytes for a type of one
-- size, and otherwise -1.
CREATE VIEW sys.columns AS
SELECT o.object_id, a.attname::text AS name, a.attnum::integer AS column_id, t.type AS system_type_id, a.atttypid AS user_type_id,
       coalesce(information_schema._pg_char_max_length(t.type, t.typmod), a.attlen) AS max_length,
       CASE t.type WHEN 'smallint'::regtype THEN 5 WHEN 'integer'::regtype THEN 10 WHEN 'bigint'::regtype THEN 19
                   ELSE coalesce(information_schema._pg_numeric_precision(t.type, t.typmod), 0) END AS precision,
       coalesce(information_schema._pg_numeric_scale(t.type, t.typmod),
                information_schema._pg_datetime_precision(t.type, t.typmod), 0) AS scale,
       (SELECT collname::text FROM pg_collation WHERE oid = a.attcollation) AS collation_name,
       (NOT ces_internal.is_never_null(a))::integer AS is_nullable, (a.attidentity <> '')::integer AS is_identity,
       (a.attgenerated <> '')::integer AS is_computed
FROM sys.objects AS o JOIN pg_attribute AS a ON a.attrelid = o.object_id AND a.attnum > 0 AND NOT a.attisdropped
CROSS JOIN ces_internal.stored_type(a) AS t
WHERE o.type IN ('U', 'V', 'ET');
COMMENT ON VIEW sys.columns IS 'each column of the tables and views in sys.objects';

GRANT SELECT ON sys.databases, sys.schemas, sys.objects, sys.tables, sys.columns TO PUBLIC;

-- Returns the first routine that [schema.]name means to the caller, or NULL.
CREATE FUNCTION ces_internal.find_routine(object_name text) RETURNS oid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text[] := ces_internal.split_names(object_name, '.');
    schemas oid[] := CASE cardinality(parts) WHEN 1 THEN ces_internal.caller_schemas()
                                             WHEN 2 THEN ARRAY[ces_internal.find_schema(parts[1])] END;
    spelling text := ces_internal.choose(parts[cardinality(parts)]::name,
                                         ARRAY(SELECT proname::text FROM pg_proc WHERE pronamespace = ANY (schemas)),
                                         'routine');
BEGIN
    RETURN (SELECT oid FROM pg_proc WHERE proname = spelling::name AND pronamespace = ANY (schemas)
            ORDER BY array_position(schemas, pronamespace), oid LIMIT 1);
END $$;

CREATE FUNCTION ces_internal.object_id(object_name text, object_type text DEFAULT NULL) RETURNS oid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    id oid := coalesce(ces_internal.find_object(object_name)::oid, ces_internal.find_routine(object_name));
BEGIN
    IF object_type IS NULL THEN
        RETURN id;
    END IF;
    RETURN (SELECT o.object_id FROM sys.objects AS o
            WHERE o.object_id = id AND o.type = upper(ces_internal.clean_name(object_type, 'object_type')) LIMIT 1);
END $$;
CALL ces_internal.publish('sys.object_id', 'by_anyone',
    'the OID of the table or routine of this name, and of this sys.objects.type if one is given, or NULL');

CREATE FUNCTION sys.schema_name(schema_id oid DEFAULT NULL) RETURNS text STABLE
RETURN CASE WHEN schema_id IS NULL THEN current_schema()
            ELSE (SELECT nspname FROM pg_namespace WHERE oid = schema_id) END;
COMMENT ON FUNCTION sys.schema_name IS 'the name of the schema with this OID, or of the current schema';

CREATE FUNCTION ces_internal.schema_id(schema_name text DEFAULT current_schema()) RETURNS oid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ces_internal.find_schema((ces_internal.split_names(schema_name, ''))[1]);
END $$;
CALL ces_internal.publish('sys.schema_id', 'by_anyone_remembered', 'the OID of the schema of this name, or of the current schema');

CREATE FUNCTION ces_internal.db_id(database_name text DEFAULT current_database()) RETURNS oid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    spelling text := ces_internal.choose((ces_internal.split_names(database_name, ''))[1]::name,
                                         ARRAY(SELECT datname::text FROM pg_database), 'database');
BEGIN
    RETURN (SELECT oid FROM pg_database WHERE datname = spelling::name);
END $$;
CALL ces_internal.publish('sys.db_id', 'by_anyone_remembered', 'the OID of the database of this name, or of the current database');

-- Another database's objects are out of reach.
CREATE FUNCTION ces_internal.name_object(object_id oid, database_id oid, OUT name text, OUT schema_id oid) STABLE
BEGIN ATOMIC
    SELECT * FROM (SELECT relname::text, relnamespace FROM pg_class WHERE oid = object_id
                   UNION ALL SELECT proname::text, pronamespace FROM pg_proc WHERE oid = object_id) AS o
    WHERE database_id = (SELECT oid FROM pg_database WHERE datname = current_database());
END;

CREATE FUNCTION sys.object_name(object_id oid, database_id oid DEFAULT sys.db_id()) RETURNS text STABLE
RETURN (ces_internal.name_object(object_id, database_id)).name;
COMMENT ON FUNCTION sys.object_name IS 'the name of the relation or routine with this OID in the current database, or NULL';

CREATE FUNCTION sys.object_schema_name(object_id oid, database_id oid DEFAULT sys.db_id()) RETURNS text STABLE
RETURN (SELECT nspname FROM ces_internal.name_object(object_id, database_id) AS o JOIN pg_namespace AS n ON n.oid = o.schema_id);
COMMENT ON FUNCTION sys.object_schema_name IS 'the schema of the relation or routine with this OID in the current database, or NULL';
