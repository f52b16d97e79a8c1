-- What a connector's converters and transformations make of its records, and where they send them.

-- Returns {"encoding": ..., "options": {...}, ...} for "part", which is key or value.
CREATE FUNCTION ces_internal.translated_converter(p jsonb, part text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    property text := part || '.converter';
    s jsonb := ces_internal.properties_under(p, property || '.');
    strategy text := part || '.subject.name.strategy';
    unequal text;
    result jsonb;
BEGIN
    -- Kafka Connect reads a converter's settings only where its class is given too.
    IF NOT p ? property THEN
        RAISE WARNING 'the connector leaves % to its worker, so JSON with schemas is assumed', property
            USING HINT = format('If the worker has another, add its %s and that one''s settings to the connector''s JSON.', property);
        RETURN '{"encoding": "Debezium", "include_schemas": true, "options": {}}';
    ELSIF p->>property ~ '^(org\.apache\.kafka\.connect\.json\.)?Json(Converter)?$' THEN
        unequal := CASE WHEN lower(s->>'decimal.format') <> 'base64' THEN 'decimal.format' END;
        result := jsonb_build_object('encoding', 'Debezium', 'include_schemas', ces_internal.as_flag(s->'schemas.enable') IS NOT FALSE, 'options', '{}'::jsonb);
    ELSIF p->>property = 'io.confluent.connect.avro.AvroConverter' THEN
        unequal := (SELECT min(key) FROM jsonb_each_text(s)
                    WHERE key !~ '^(schema\.registry\.|basic\.auth\.|bearer\.auth\.|ssl\.|http\.|proxy\.|max\.|schemas\.|(key|value)\.subject\.name\.strategy$|auto\.register\.schemas$)'
                      AND lower(value) <> CASE WHEN key IN ('connect.meta.data', 'latest.compatibility.strict') THEN 'true' ELSE 'false' END);
        result := jsonb_build_object('encoding', 'DebeziumAvro', 'schema_registry', btrim(split_part(s->>'schema.registry.url', ',', 1)),
                                     'options', jsonb_build_object(strategy, s->strategy, 'auto.register.schemas', s->'auto.register.schemas'));
    ELSIF p->>property = 'io.apicurio.registry.utils.converter.AvroConverter' THEN
        -- Only so does it frame records as Confluent's does, with the ids of the registry's API of that name.
        s := ces_internal.properties_under(s, 'apicurio.registry.');
        unequal := 'apicurio.registry.' || CASE WHEN ces_internal.as_flag(s->'as-confluent') IS NOT TRUE THEN 'as-confluent'
                                                WHEN ces_internal.as_flag(s->'headers.enabled') IS NOT FALSE THEN 'headers.enabled'
                                                WHEN s->>'use-id' IS DISTINCT FROM 'contentId' THEN 'use-id'
                                                ELSE (SELECT min(key) FROM jsonb_object_keys(s) AS key WHERE key ~ '^(artifact|id-handler|avro)') END;
        result := jsonb_build_object('encoding', 'DebeziumAvro',
                                     'schema_registry', regexp_replace(regexp_replace(s->>'url', '/registry/v2/?$', '/ccompat/v6'), '/registry/v3/?$', '/ccompat/v7'),
                                     'options', jsonb_build_object('auto.register.schemas', coalesce(s->>'auto-register', 'false')));
    ELSE
        PERFORM ces_internal.refuse_property(property, 'ces has no equal of this converter', 'It has Kafka Connect''s JsonConverter, and Avro as Confluent frames it.');
    END IF;

    PERFORM ces_internal.refuse_property(property || '.' || unequal, 'ces has no equal of the records that it gives') WHERE unequal IS NOT NULL;
    IF result->>'encoding' = 'DebeziumAvro' AND (result->>'schema_registry' ~ '^[^@$]+$') IS NOT TRUE THEN
        PERFORM ces_internal.refuse_property(property, 'the address of its registry is missing, or holds a password or a placeholder', 'Give the address alone.');
    END IF;
    RETURN jsonb_strip_nulls(result);
END $$;

-- A group has one encoding for keys and values.
CREATE FUNCTION ces_internal.translated_converters(p jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    key jsonb := ces_internal.translated_converter(p, 'key');
    result jsonb := ces_internal.translated_converter(p, 'value');
    mode text;
BEGIN
    IF key - 'options' <> result - 'options' THEN
        PERFORM ces_internal.refuse_property('key.converter', 'it differs from value.converter in its kind, its schemas.enable or its registry',
                                             'ces encodes keys and values alike. Other keys would move rows to other partitions.');
    END IF;
    result['options'] := key->'options' || (result->'options');

    -- Without schemas, the records have no schema's name.
    FOREACH mode IN ARRAY '{schema.name.adjustment.mode, field.name.adjustment.mode}'::text[] LOOP
        CONTINUE WHEN lower(coalesce(p->>mode, 'none')) = 'none' OR mode LIKE 'schema%' AND result->'include_schemas' = 'false';
        PERFORM ces_internal.refuse_property(mode, 'ces adjusts names only in Avro') WHERE result->>'encoding' <> 'DebeziumAvro';
        result['options'][mode] := p->mode;
    END LOOP;
    RETURN result;
END $$;

-- Returns the format options for an ExtractNewRecordState with the settings "s".
CREATE FUNCTION ces_internal.translated_flattening(prefix text, s jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    mode text := s->>'delete.tombstone.handling.mode';
BEGIN
    PERFORM ces_internal.refuse_property(prefix || key, 'ces has no equal of it')
    FROM jsonb_object_keys(s - '{type, delete.tombstone.handling.mode, delete.handling.mode, drop.tombstones, add.fields, add.fields.prefix,
                                 add.headers.prefix, replace.null.with.default, drop.fields.from.key, drop.fields.keep.schema.compatible}'::text[]) AS key;

    -- Debezium used to have two settings for this.
    IF mode IS NULL AND s ?| '{delete.handling.mode, drop.tombstones}' THEN
        mode := CASE lower(coalesce(s->>'delete.handling.mode', 'drop')) || (ces_internal.as_flag(s->'drop.tombstones') IS NOT FALSE)
                    WHEN 'droptrue' THEN 'drop' WHEN 'dropfalse' THEN 'delete-to-tombstone' WHEN 'nonetrue' THEN 'tombstone'
                    WHEN 'rewritetrue' THEN 'rewrite' WHEN 'rewritefalse' THEN 'rewrite-with-tombstone' END;
        PERFORM ces_internal.refuse_property(prefix || 'delete.handling.mode', 'ces has no equal of this value',
                                             'Give delete.tombstone.handling.mode instead.') WHERE mode IS NULL;
    END IF;
    RETURN jsonb_strip_nulls(jsonb_build_object('flatten', 'true', 'delete.tombstone.handling.mode', mode, 'add.fields', s->'add.fields',
                                                'add.fields.prefix', s->'add.fields.prefix'));
END $$;

CREATE FUNCTION ces_internal.router(property text, regex text, replacement text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF regex IS NULL OR replacement IS NULL OR replacement !~ '^([\w.-]|\$\d)+$' THEN
        PERFORM ces_internal.refuse_property(property, 'it or its replacement is missing, or the replacement has more than a topic''s characters and $0 to $9',
                                             'Correct the transformation.');
    END IF;
    RETURN jsonb_build_object('property', property, 'regex', CASE WHEN regex LIKE '(?i)%' THEN '(?i)' ELSE '' END
                                                             || ces_internal.anchored(ces_internal.translated_regex(property, regex)),
                              'replacement', replace(replace(replacement, '$0', '\&'), '$', '\'));
END $$;

-- Returns the format options that the transformations come to, and their routers in order.
CREATE FUNCTION ces_internal.translated_transforms(p jsonb, has_schemas boolean, OUT options jsonb, OUT routers jsonb)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    prefix text;
    s jsonb;
BEGIN
    options := '{}';
    routers := '[]';
    FOR prefix IN SELECT format('transforms.%s.', alias) FROM unnest(ces_internal.regex_items(p->>'transforms')) AS alias LOOP
        s := ces_internal.properties_under(p, prefix) - ARRAY['plugin.version', 'negate'];
        IF s ? 'predicate' THEN
            PERFORM ces_internal.refuse_property(prefix || 'predicate', 'ces treats all of a group''s records alike');
        ELSIF s->>'type' = 'io.debezium.transforms.ExtractNewRecordState' THEN
            options := ces_internal.translated_flattening(prefix, s);
        ELSIF s->>'type' = 'org.apache.kafka.connect.transforms.RegexRouter' THEN
            routers := routers || ces_internal.router(prefix || 'regex', s->>'regex', s->>'replacement');
        ELSIF s->>'type' IN ('io.debezium.transforms.ByLogicalTableRouter', 'io.debezium.transforms.ToLogicalTopicRouter') THEN
            PERFORM ces_internal.refuse_property(prefix || 'key.enforce.uniqueness', 'unless it is false, the keys gain a field that ces does not have',
                                                 'Set it to false if the tables'' keys do not overlap.')
            WHERE ces_internal.as_flag(s->'key.enforce.uniqueness') IS NOT FALSE;
            PERFORM ces_internal.refuse_property(prefix || 'type', 'it names the schemas after the new topic, and ces names them after the table',
                                                 'A RegexRouter leaves the names alone.') WHERE has_schemas;
            routers := routers || ces_internal.router(prefix || 'topic.regex', s->>'topic.regex', s->>'topic.replacement');
        ELSE
            PERFORM ces_internal.refuse_property(prefix || 'type', 'ces has no equal of this transformation');
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION ces_internal.routed_topic(routers jsonb, topic text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    FOR i IN 0 .. jsonb_array_length(routers) - 1 LOOP
        topic := regexp_replace(topic, routers->i->>'regex', routers->i->>'replacement');
    END LOOP;
    RETURN topic;
END $$;

-- Returns whether a location that ends in "pattern" sends the table where the connector does.
CREATE FUNCTION ces_internal.routes_alike(p jsonb, routers jsonb, pattern text, schema_name text, table_name text) RETURNS boolean IMMUTABLE
RETURN ces_internal.topic_name(pattern, schema_name, table_name)
       = ces_internal.routed_topic(routers, ces_internal.topic_name((p->>'topic.prefix') || '.{schema}.{table}', schema_name, table_name));

-- We route a made-up name to see where its parts land.  A router may match only real names, so those of one table are
-- tried too.  The first result that is right for every table is the location's topic.
CREATE FUNCTION ces_internal.translated_topic(p jsonb, routers jsonb, tables regclass[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    sample record;
    pattern text;
BEGIN
    SELECT n.nspname::text AS schema_name, c.relname::text AS table_name INTO sample
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace WHERE c.oid = tables[1];
    FOR pattern IN
        SELECT replace(replace(ces_internal.routed_topic(routers, ces_internal.topic_name((p->>'topic.prefix') || '.{schema}.{table}', s, t)),
                               'qxschemaxq', '{schema}'), 'qxtablexq', '{table}')
        FROM (VALUES ('qxschemaxq', 'qxtablexq'), (sample.schema_name, 'qxtablexq'), ('qxschemaxq', sample.table_name),
                     (sample.schema_name, sample.table_name)) AS probe (s, t)
    LOOP
        IF NOT EXISTS (SELECT FROM unnest(tables) AS relid JOIN pg_class AS c ON c.oid = relid JOIN pg_namespace AS n ON n.oid = c.relnamespace
                       WHERE NOT ces_internal.routes_alike(p, routers, pattern, n.nspname, c.relname)) THEN
            RETURN pattern;
        END IF;
    END LOOP;
    PERFORM ces_internal.refuse_property(routers->0->>'property', 'no one topic with {schema} and {table} sends every table where it does',
                                         'Translate the connector once for each kind of topic, with a table.include.list and a name for each.');
END $$;

-- Routers also move heartbeats and transactions, and leave the prefix in the records as it was.
CREATE FUNCTION ces_internal.routed_options(p jsonb, routers jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    prefix text := p->>'topic.prefix';
    transactions text := ces_internal.routed_topic(routers, prefix || '.' || coalesce(p->>'topic.transaction', 'transaction'));
    options jsonb := jsonb_build_object('topic.prefix', prefix);
BEGIN
    IF p->>'heartbeat.interval.ms' <> '0' THEN
        options['topic.heartbeat.name'] := to_jsonb(ces_internal.routed_topic(
            routers, coalesce(p->>'topic.heartbeat.name', coalesce(p->>'topic.heartbeat.prefix', '__debezium-heartbeat') || '.' || prefix)));
    END IF;
    IF ces_internal.as_flag(p->'provide.transaction.metadata') THEN
        PERFORM ces_internal.refuse_property(routers->0->>'property', 'it moves the topic of transactions away from topic.prefix')
        WHERE NOT starts_with(transactions, prefix || '.');
        options['topic.transaction'] := to_jsonb(substr(transactions, length(prefix) + 2));
    END IF;
    RETURN options;
END $$;
