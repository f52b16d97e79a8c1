-- Checks the arguments of sp_cdc_enable_table, and says what they come to.

CREATE FUNCTION ces_internal.source_name_part(input text, parameter text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF coalesce(btrim(input), '') = '' THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_CDC_EMPTY_SOURCE,
                                  format('%s is NULL or empty', parameter),
                                  'Give both source_schema and source_name.');
    END IF;
    RETURN ces_internal.clean_name(input, parameter);
END $$;

CREATE FUNCTION ces_internal.find_source(source_schema text, source_name text, missing_ok boolean DEFAULT false)
RETURNS regclass LANGUAGE plpgsql STABLE AS $$
DECLARE
    schema_name text := ces_internal.source_name_part(source_schema, 'source_schema');
    table_name text := ces_internal.source_name_part(source_name, 'source_name');
    source regclass := ces_internal.find_relation(ARRAY[ces_internal.find_schema(schema_name)], table_name);
BEGIN
    IF source IS NULL AND NOT missing_ok THEN
        PERFORM ces_internal.fail('undefined_table', CES_ERROR_CDC_NO_TABLE,
                                  format('table "%s.%s" does not exist', schema_name, table_name),
                                  CASE WHEN ces_internal.fold(schema_name) = 'dbo'
                                       THEN 'PostgreSQL''s default schema is public, not dbo.'
                                       ELSE 'Give the schema in source_schema, and the table alone in source_name.' END);
    END IF;
    RETURN source;
END $$;

-- Returns the instances of a table, and those left by a dropped table of that name.
CREATE FUNCTION ces_internal.instances_of(schema_name text, table_name text) RETURNS SETOF ces.capture_instance
LANGUAGE plpgsql STABLE AS $$
DECLARE
    relid regclass := ces_internal.find_source(schema_name, table_name, missing_ok => true);
BEGIN
    RETURN QUERY
    SELECT * FROM ces.capture_instance AS i
    WHERE i.source = relid
       OR ces_internal.is_dropped(i.source)
          AND ces_internal.fold(i.source_schema) = ces_internal.fold(ces_internal.clean_name(schema_name, 'source_schema'))
          AND ces_internal.fold(i.source_table) = ces_internal.fold(ces_internal.clean_name(table_name, 'source_name'))
    ORDER BY i.create_date;

    IF NOT FOUND THEN
        PERFORM ces_internal.fail('undefined_object', CES_ERROR_CDC_TABLE_NOT_ENABLED,
                                  format('table %s has no capture instance', ces_internal.find_source(schema_name, table_name)),
                                  'sys.sp_cdc_help_change_data_capture() lists the instances.');
    END IF;
END $$;

CREATE FUNCTION ces_internal.check_capturable(relid regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (SELECT relnamespace FROM pg_class WHERE oid = relid) = 'cdc'::regnamespace THEN
        PERFORM ces_internal.fail('wrong_object_type', CES_ERROR_CDC_OWN_SCHEMA,
                                  format('cannot capture %s, which is in schema cdc', relid),
                                  'Changes to change tables and their metadata cannot be captured.');
    END IF;
    PERFORM ces_internal.check_trackable(relid), ces_internal.require_table_owner(relid);
    IF (SELECT count(*) FROM ces.capture_instance WHERE source = relid) >= 2 THEN
        PERFORM ces_internal.fail('program_limit_exceeded', CES_ERROR_CDC_TOO_MANY_INSTANCES,
                                  format('table %s already has two capture instances', relid),
                                  'Disable one with sys.sp_cdc_disable_table().');
    END IF;
END $$;

-- Returns an instance that has only what depends on its table.
CREATE FUNCTION ces_internal.sourced_instance(source regclass, allow_partition_switch boolean) RETURNS ces.capture_instance
LANGUAGE plpgsql STABLE AS $$
DECLARE
    i ces.capture_instance;
BEGIN
    SELECT c.oid, n.nspname, c.relname, (c.relkind = 'p' OR c.relhassubclass) AND allow_partition_switch IS TRUE
    INTO i.source, i.source_schema, i.source_table, i.partition_switch
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace WHERE c.oid = source;
    RETURN i;
END $$;

-- PostgreSQL cuts names at 63 bytes.  A query function's name has the longest prefix, so if two
-- instances' objects collide at all, those functions do.
CREATE FUNCTION ces_internal.choose_instance_name(input text, i ces.capture_instance) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    chosen text := CASE WHEN input IS NULL THEN i.source_schema || '_' || i.source_table
                        ELSE (ces_internal.split_names(input, ''))[1] END;
    rival text := (SELECT o.name FROM ces.capture_instance AS o
                   WHERE ces_internal.query_function_name(o.name, 'all') = ces_internal.query_function_name(chosen, 'all')
                      OR ces_internal.fold(o.name) = ces_internal.fold(chosen) LIMIT 1);
BEGIN
    IF chosen IS NULL OR ces_internal.fold(chosen) = 'all' THEN
        PERFORM ces_internal.fail('invalid_name', CES_ERROR_CDC_BAD_INSTANCE_NAME,
                                  format('"%s" is not a valid capture instance name', input),
                                  'Give a name other than "all": bare, "quoted" or [bracketed].');
    ELSIF length(chosen) > 100 THEN
        PERFORM ces_internal.fail('name_too_long', CES_ERROR_CDC_NAME_TOO_LONG,
                                  format('capture instance name "%s" is too long', chosen),
                                  'Give a capture_instance of at most 100 characters.');
    ELSIF ces_internal.fold(rival) = ces_internal.fold(chosen) THEN
        PERFORM ces_internal.fail('duplicate_object', CES_ERROR_CDC_DUPLICATE_INSTANCE,
                                  format('capture instance "%s" already exists', rival),
                                  'Give another name in capture_instance, or disable that instance first.');
    ELSIF rival IS NOT NULL THEN
        PERFORM ces_internal.fail('duplicate_object', CES_ERROR_CDC_DUPLICATE_INSTANCE,
                                  format('capture instance "%s" would collide with "%s"', chosen, rival),
                                  'PostgreSQL cuts the names of their functions short. Make the names differ in their first 40 bytes.');
    END IF;
    RETURN chosen;
END $$;

-- Returns why the index cannot identify a row, with SQL Server's number for that, or NULL if it can.
CREATE FUNCTION ces_internal.key_flaw(x pg_index, OUT flaw text, OUT number integer)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    SELECT f.flaw, f.number INTO flaw, number
    FROM (SELECT bool_and(ces_internal.is_never_null(a)) AS are_not_null,
                 bool_and(a.attcollation = (x).indcollation[k.place - 1] OR c.collisdeterministic) AS collate_alike
          FROM unnest(ces_internal.index_key(x)) WITH ORDINALITY AS k (number, place)
          JOIN pg_attribute AS a ON a.attrelid = (x).indrelid AND a.attnum = k.number
          LEFT JOIN pg_collation AS c ON c.oid = a.attcollation) AS columns,
    LATERAL (VALUES (NOT (x).indisunique, 'is not unique', CES_ERROR_CDC_INDEX_NOT_UNIQUE),
                    (NOT (x).indimmediate, 'is deferrable', CES_ERROR_CDC_INDEX_NOT_UNIQUE),
                    ((x).indpred IS NOT NULL, 'is partial', CES_ERROR_CDC_INDEX_NOT_UNIQUE),
                    ((x).indexprs IS NOT NULL, 'has an expression', CES_ERROR_CDC_INDEX_NOT_UNIQUE),
                    ((x).indisexclusion, 'is an exclusion constraint', CES_ERROR_CDC_INDEX_NOT_UNIQUE),
                    (NOT collate_alike, 'has another collation than its column', CES_ERROR_CDC_INDEX_NOT_UNIQUE),
                    (NOT (x).indisvalid, 'is not valid', CES_ERROR_CDC_INDEX_NOT_VALID),
                    (NOT are_not_null, 'has a nullable column', CES_ERROR_CDC_NULLABLE_KEY)
            ) AS f (applies, flaw, number)
    WHERE f.applies LIMIT 1;
END $$;

-- Returns the index that identifies a row.  Its fields are NULL if none was named and the primary key
-- will not do.
CREATE FUNCTION ces_internal.choose_key(source regclass, index_name text) RETURNS pg_index
LANGUAGE plpgsql STABLE AS $$
DECLARE
    x pg_index;
BEGIN
    IF index_name IS NULL THEN
        RETURN (SELECT p FROM pg_index AS p
                WHERE indrelid = source AND ces_internal.is_table_key(p) AND (ces_internal.key_flaw(p)).flaw IS NULL);
    END IF;

    SELECT * INTO x FROM pg_index
    WHERE indrelid = source
      AND indexrelid = ces_internal.find_relation(ARRAY(SELECT relnamespace FROM pg_class WHERE oid = source),
                                                  ces_internal.clean_name(index_name, 'index_name'));
    IF NOT FOUND THEN
        PERFORM ces_internal.fail('undefined_object', CES_ERROR_CDC_NO_INDEX,
                                  format('table %s has no index "%s"', source, index_name),
                                  'Leave index_name out to use the primary key.');
    END IF;
    PERFORM ces_internal.fail('wrong_object_type', f.number, format('index %s %s', x.indexrelid::regclass, f.flaw),
                              'index_name must be a plain unique index on columns that are NOT NULL.')
    FROM ces_internal.key_flaw(x) AS f WHERE f.flaw IS NOT NULL;
    RETURN x;
END $$;

-- Returns the numbers of the columns to capture, in the table's order.  A virtual generated column is
-- not in the log, so it cannot be captured.
CREATE FUNCTION ces_internal.choose_columns(source regclass, column_list text) RETURNS smallint[]
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    names text[] := ces_internal.split_names(column_list, ',');
BEGIN
    IF names IS NULL AND btrim(column_list) <> '' THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_CDC_BAD_COLUMN_LIST,
                                  'captured_column_list has an empty name or an unclosed quote',
                                  'Separate the names with commas; each may be bare, "quoted" or [bracketed].');
    END IF;
    PERFORM ces_internal.fail('undefined_column', CES_ERROR_CDC_NO_COLUMN,
                              format('table %s has no stored column "%s"', source, wanted),
                              'Check captured_column_list.')
    FROM unnest(names) AS wanted
    WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = source AND attgenerated <> 'v'
                                                 AND attname = (SELECT ces_internal.find_column(source, wanted)));

    RETURN ARRAY(SELECT attnum FROM pg_attribute
                 WHERE attrelid = source AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v'
                   AND (names IS NULL OR attname IN (SELECT ces_internal.find_column(source, wanted) FROM unnest(names) AS wanted))
                 ORDER BY attnum);
END $$;

-- A table has at most 1600 columns, and a row must fit in a page.  Besides the captured values, a
-- change row has a null bitmap, an update mask and some 80 bytes more.
CREATE FUNCTION ces_internal.check_columns(i ces.capture_instance, captured smallint[], key smallint[]) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fixed_width integer := (SELECT sum(greatest(attlen, 0)) FROM pg_attribute WHERE attrelid = i.source AND attnum = ANY (captured));
BEGIN
    IF cardinality(captured) NOT BETWEEN 1 AND 1600 - (SELECT count(*) FROM ces_internal.own_columns())
       OR fixed_width + cardinality(captured) / 4 + 80 > current_setting('block_size')::integer - 32 THEN
        PERFORM ces_internal.fail('too_many_columns', CES_ERROR_CDC_TOO_MANY_COLUMNS,
                                  format('a change table cannot hold these %s columns of %s', cardinality(captured), i.source),
                                  'It needs at least one, and a row must fit in a page. Name fewer in captured_column_list.');
    END IF;

    PERFORM ces_internal.fail('duplicate_column', CES_ERROR_CDC_RESERVED_COLUMN,
                              format('column "%s" has the name of a change table''s own', attname),
                              'Rename it, or leave it out of captured_column_list.')
    FROM pg_attribute WHERE attrelid = i.source AND attnum = ANY (captured)
      AND attname IN (SELECT name FROM ces_internal.own_columns());

    IF i.supports_net_changes AND key IS NULL THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_CDC_NO_KEY,
                                  format('net changes need a key, and table %s has none', i.source),
                                  'Add a primary key that is not deferrable, name a unique index in index_name, '
                                  'or pass supports_net_changes => 0.');
    END IF;
    PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_CDC_KEY_NOT_CAPTURED,
                              format('net changes need key column "%s" to be captured', attname),
                              'Add it to captured_column_list, or pass supports_net_changes => 0.')
    FROM pg_attribute WHERE i.supports_net_changes AND attrelid = i.source AND attnum = ANY (key) AND attnum <> ALL (captured);
END $$;

-- Returns NULL for the database's default tablespace, which SQL Server calls PRIMARY.
CREATE FUNCTION ces_internal.choose_tablespace(filegroup_name text) RETURNS name
LANGUAGE plpgsql STABLE AS $$
DECLARE
    wanted text := ces_internal.clean_name(coalesce(filegroup_name, 'PRIMARY'), 'filegroup_name');
    chosen name := (SELECT ces_internal.choose(wanted, array_agg(spcname::text), 'tablespace') FROM pg_tablespace);
BEGIN
    IF ces_internal.fold(wanted) = 'primary'
       OR chosen = (SELECT spcname FROM pg_tablespace AS t JOIN pg_database AS d ON d.dattablespace = t.oid
                    WHERE d.datname = current_database()) THEN
        RETURN NULL;
    ELSIF chosen IS NULL THEN
        PERFORM ces_internal.fail('undefined_object', CES_ERROR_CDC_NO_FILEGROUP,
                                  format('tablespace "%s" does not exist', wanted),
                                  'filegroup_name is a tablespace, or PRIMARY for the database''s default one.');
    ELSIF NOT has_tablespace_privilege(ces_internal.caller(), chosen, 'CREATE') THEN
        PERFORM ces_internal.fail('insufficient_privilege', NULL, format('permission denied for tablespace %s', chosen),
                                  'You need the CREATE privilege on it.');
    END IF;
    RETURN chosen;
END $$;

-- A new role has no rights, and is named so that a script can grant it without quotes.
CREATE FUNCTION ces_internal.obtain_gating_role(role_name text) RETURNS name
LANGUAGE plpgsql AS $$
DECLARE
    wanted text := (ces_internal.split_names(role_name, ''))[1];
    chosen name := (SELECT ces_internal.choose(wanted::name, array_agg(rolname::text), 'role') FROM pg_roles);
    administrator name := (SELECT rolname FROM pg_roles WHERE oid = ces_internal.caller() AND NOT rolsuper);
BEGIN
    IF role_name IS NULL OR chosen IS NOT NULL THEN
        RETURN chosen;
    END IF;

    chosen := CASE WHEN ltrim(role_name) LIKE '"%' THEN wanted ELSE ces_internal.unquoted(wanted) END;
    IF chosen IS NULL OR chosen IN ('public', 'none') OR starts_with(chosen, 'pg_') THEN
        PERFORM ces_internal.fail('invalid_name',
                                  CASE btrim(role_name) WHEN '' THEN CES_ERROR_CDC_EMPTY_ROLE ELSE CES_ERROR_CDC_BAD_ROLE END,
                                  format('"%s" is not a valid name for a gating role', role_name),
                                  'Pass role_name => NULL for no gating role.');
    ELSIF NOT (SELECT rolsuper OR rolcreaterole FROM pg_roles WHERE oid = ces_internal.caller()) THEN
        PERFORM ces_internal.fail('insufficient_privilege', CES_ERROR_CDC_PERMISSION_DENIED,
                                  format('gating role "%s" does not exist, and you may not create roles', chosen),
                                  format('Have an administrator run CREATE ROLE %I first.', chosen));
    END IF;
    EXECUTE format('CREATE ROLE %I NOLOGIN %s', chosen, 'ADMIN ' || quote_ident(administrator));
    RAISE NOTICE 'created gating role "%"', chosen;
    RETURN chosen;
END $$;
