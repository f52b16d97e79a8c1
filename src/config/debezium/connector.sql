-- ces.from_debezium(): a connector's JSON as a document for ces.apply().

-- Says what is left for a person to do.
CREATE FUNCTION ces_internal.advise_on_takeover(p jsonb, g jsonb, slot_is_active boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF p->>'database.dbname' <> current_database() AND p->>'database.dbname' NOT LIKE '${%' THEN
        RAISE WARNING 'the connector''s database.dbname is not this database, "%"', current_database();
    END IF;
    IF slot_is_active THEN
        RAISE NOTICE 'the connector is running, so the stream group is to begin paused'
            USING HINT = 'Once the connector has passed that point, delete it and call ces.resume_stream_group().';
    ELSIF NOT slot_is_active THEN
        RAISE WARNING 'the connector is not running, and ces will not send what has changed since it stopped'
            USING HINT = 'Start it again for the takeover, or call ces.snapshot() afterwards.';
    END IF;
    IF NOT g ? 'topic_options' THEN
        RAISE NOTICE 'the stream group needs topic "ces-ddl.%" beside the connector''s', p->>'topic.prefix'
            USING HINT = 'Create it, or give the group topic_options.';
    END IF;
    IF EXISTS (SELECT FROM jsonb_object_keys(p) AS key WHERE key ~ '\.(sasl|ssl|auth)\.') THEN
        RAISE NOTICE 'the connector''s logins to Kafka and to its registry are not taken over'
            USING HINT = 'Give the group a destination_credential or a schema_registry_credential.';
    END IF;
END $$;

CREATE FUNCTION ces_internal.from_debezium(connector jsonb, brokers text) RETURNS jsonb
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    p jsonb := ces_internal.connector_properties(connector);
    -- This is NULL if the connector has no slot here, and so has not taken its first snapshot.
    slot_is_active boolean := (SELECT active FROM pg_replication_slots
                               WHERE slot_name = coalesce(p->>'slot.name', 'debezium') AND database = current_database());
    snapshots boolean := CASE lower(coalesce(p->>'snapshot.mode', 'initial')) WHEN 'always' THEN true WHEN 'never' THEN false
                              WHEN 'no_data' THEN false ELSE slot_is_active IS NULL END;
    tables regclass[];
    transforms record;
    options jsonb;
    rules jsonb;
    topic text;
    routes_new_tables boolean;
    g jsonb;
BEGIN
    PERFORM ces_internal.check_properties(p);
    brokers := array_to_string(ces_internal.parse_brokers(regexp_replace(ces_internal.unwrap(brokers), '[A-Za-z_]+://', '', 'g'), 'brokers', 9092), ',');
    g := ces_internal.translated_converters(p);
    transforms := ces_internal.translated_transforms(p, g->'include_schemas' IS DISTINCT FROM 'false');
    tables := ces_internal.connector_tables(p);
    topic := ces_internal.translated_topic(p, transforms.routers, tables);
    routes_new_tables := NOT EXISTS (SELECT FROM pg_namespace WHERE oid IN (SELECT relnamespace FROM pg_class WHERE oid = ANY (tables))
                                     AND NOT ces_internal.routes_alike(p, transforms.routers, topic, nspname, 'qxtablexq'));
    rules := (SELECT jsonb_agg(r) FROM ces_internal.connector_rules(p) AS r);

    options := '{"skipped.operations": "t"}'::jsonb || (g->'options') || transforms.options
               || (SELECT coalesce(jsonb_object_agg(name, p->name), '{}') FROM unnest(ces_internal.format_properties()) AS name WHERE p ? name)
               || CASE WHEN transforms.routers = '[]' THEN '{}' ELSE ces_internal.routed_options(p, transforms.routers) END;

    -- Debezium stands in the way of no migration, and with ddl_events neither does ces.
    g := g - 'options' || jsonb_strip_nulls(jsonb_build_object(
        'stream_group_name', ces_internal.name_text(coalesce(p->>'name', p->>'topic.prefix')), 'destination_type', 'Kafka',
        'destination_location', brokers || '/' || topic, 'ddl_events', true, 'paused', nullif(slot_is_active, false),
        'format_options', ces_internal.format_options_text(ces_internal.parse_format_options(ces_internal.options_text(options), g->>'encoding')),
        'topic_options', ces_internal.options_text(ces_internal.properties_under(p, 'topic.creation.default.') - ARRAY['include', 'exclude']),
        'tables', ces_internal.translated_patterns(p, rules, tables, routes_new_tables)
                  || ces_internal.translated_tables(p, rules, tables, snapshots)));
    PERFORM ces_internal.advise_on_takeover(p, g, slot_is_active);

    -- The connector's own publication takes no harm from the tables of ces.  Another's may.
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'stream_groups', jsonb_build_array(g), 'keep_unlisted', true,
        'allow_all_tables_publication', (SELECT nullif(bool_and(oid IS NOT DISTINCT FROM (ces_internal.connector_publication(p)).oid), false)
                                         FROM pg_publication WHERE puballtables)));
END $$;
CALL ces_internal.publish('ces.from_debezium', 'to_inspect', 'a Debezium connector''s JSON, as a document for ces.apply()');
