-- Reads a connector's properties, and refuses those that ces has no equal of.  The names are those of Debezium 3.7 and
-- Kafka Connect 4.1.  No message repeats a value, or the salt in a name.

CREATE FUNCTION ces_internal.refuse_property(name text, reason text, hint text DEFAULT NULL) RETURNS void STABLE
RETURN ces_internal.fail('feature_not_supported', NULL,
                         format('cannot take over property "%s": %s', regexp_replace(name, '(\.salt\.).*', '\1...', 'i'), reason),
                         coalesce(hint, 'If your consumers can do without it, take it out of the connector''s JSON.'));

-- Returns the properties as an object of strings, without the empty ones, and with Debezium 1's under today's names.
CREATE FUNCTION ces_internal.connector_properties(connector jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- Kafka Connect's REST API wraps them, and so does Strimzi's KafkaConnector.
    given jsonb := coalesce(connector->'config', connector->'spec'->'config', connector);
    result jsonb := jsonb_strip_nulls(jsonb_build_object('name', coalesce(connector->>'name', connector->'metadata'->>'name'),
                                                         'connector.class', connector->'spec'->>'class'));
    name text;
    value jsonb;
BEGIN
    IF jsonb_typeof(given) IS DISTINCT FROM 'object' THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL, 'connector is not a JSON object',
                                  'Give the connector''s properties, bare or as {"name": ..., "config": {...}}.');
    END IF;
    FOR name, value IN SELECT btrim(e.key), e.value FROM jsonb_each(given) AS e WHERE btrim(e.value #>> '{}') <> '' LOOP
        IF jsonb_typeof(value) IN ('object', 'array') THEN
            PERFORM ces_internal.refuse_property(name, format('its value is an %s', jsonb_typeof(value)), 'Give a string.');
        END IF;
        name := regexp_replace(regexp_replace(name, '\.whitelist$', '.include.list'), '\.blacklist$', '.exclude.list');
        result[CASE WHEN name = 'database.server.name' AND NOT given ? 'topic.prefix' THEN 'topic.prefix' ELSE name END]
            := to_jsonb(btrim(value #>> '{}', E' \t\r\n'));
    END LOOP;
    RETURN result;
END $$;

-- These are format options under the same names.
CREATE FUNCTION ces_internal.format_properties() RETURNS text[] IMMUTABLE
RETURN '{decimal.handling.mode, time.precision.mode, interval.handling.mode, binary.handling.mode, hstore.handling.mode,
         unavailable.value.placeholder, tombstones.on.delete, skipped.operations, provide.transaction.metadata,
         heartbeat.interval.ms, topic.transaction, topic.heartbeat.prefix, topic.heartbeat.name}'::text[];

-- These, and those that match the pattern below, are read by the other files here.
CREATE FUNCTION ces_internal.translated_properties() RETURNS text[] IMMUTABLE
RETURN ces_internal.format_properties()
       || '{name, topic.prefix, schema.include.list, schema.exclude.list, table.include.list, table.exclude.list,
            column.include.list, column.exclude.list, message.key.columns, snapshot.mode, snapshot.include.collection.list,
            slot.name, publication.name, publication.autocreate.mode, publish.via.partition.root, key.converter,
            value.converter, transforms, schema.name.adjustment.mode, field.name.adjustment.mode}'::text[];

CREATE FUNCTION ces_internal.is_translated_property(name text) RETURNS boolean IMMUTABLE
RETURN name = ANY (ces_internal.translated_properties())
       OR name ~ '^(column\.(mask\.with|truncate\.to)\.\d+\.chars$|column\.mask\.hash\.v2\.[^.]+\.with\.salt\..|topic\.creation\.default\.)';

-- Each of these changes the records, unless its value matches.  NULL matches nothing.
CREATE FUNCTION ces_internal.fixed_properties() RETURNS TABLE (name text, harmless text) IMMUTABLE
BEGIN ATOMIC
    VALUES ('connector.class', '(io\.debezium\.connector\.postgresql\.)?Postgres(Connector)?'),
           ('skipped.operations', 't|none'), ('skip.messages.without.change', 'false'), ('include.unknown.datatypes', 'false'),
           ('include.schema.comments', 'false'), ('money.fraction.digits', '2'), ('xmin.fetch.interval.ms', '0'),
           ('table.ignore.builtin', 'true'), ('topic.delimiter', '\.'), ('sanitize.field.names', 'false'),
           ('source.struct.version', 'v2'), ('truncate.handling.mode', 'skip'), ('exactly.once.support', 'requested'),
           ('topic.naming.strategy', 'io\.debezium\.schema\.SchemaTopicNamingStrategy'),
           ('sourceinfo.struct.maker', 'io\.debezium\.connector\.postgresql\.PostgresSourceInfoStructMaker'),
           ('transaction.metadata.factory', 'io\.debezium\.pipeline\.txmetadata\.DefaultTransactionMetadataFactory'),
           ('snapshot.mode', 'initial|when_needed|always|no_data|never|exported'), ('snapshot.query.mode', 'select_all'),
           ('converters', NULL), ('post.processors', NULL), ('column.propagate.source.type', NULL),
           ('datatype.propagate.source.type', NULL), ('message.prefix.include.list', NULL), ('topic.creation.groups', NULL),
           ('snapshot.select.statement.overrides', NULL), ('slot.stream.params', NULL), ('database.include.list', NULL),
           ('database.exclude.list', NULL), ('producer.override.partitioner.class', NULL),
           ('producer.override.interceptor.classes', NULL), ('producer.override.partitioner.ignore.keys', 'false');
END;

-- These say how the connector connects, reads, retries and reports.  The settings of converters and transformations are
-- checked where those are translated.
CREATE FUNCTION ces_internal.is_ignored_property(name text) RETURNS boolean IMMUTABLE
RETURN name ~ ('^((database|driver|slot|snapshot|incremental\.snapshot|signal|notification|errors|offsets?|lsn|poll|max|queue|tasks?|'
               'custom|openlineage|guardrail|internal|memory\.management|schema\.history|config|transaction\.boundary|header\.converter|'
               '(producer|consumer|admin)\.override|(key|value)\.converter|transforms|predicates|topic\.creation)(\.|$)|'
               '(plugin\.name|connector\.plugin\.version|retriable\.restart\.connector\.wait\.ms|status\.update\.interval\.ms|'
               'streaming\.delay\.ms|query\.fetch\.size|heartbeat\.action\.query|flush\.lsn\.source|read\.only|schema\.refresh\.mode|'
               'replica\.identity\.autoset\.values|create\.slot\.command\.timeout|log\.position\.check\.enable|topic\.cache\.size|'
               'event\.(processing|converting)\.failure\.handling\.mode|(advanced\.metrics\.enable|statistics\.metrics\.enabled)|'
               '(connection\.validation|executor\.shutdown)\.timeout\.ms|legacy\.snapshot\.max\.threads|include\.schema\.changes|'
               'message\.prefix\.exclude\.list|extended\.headers\.enabled)$)');

CREATE FUNCTION ces_internal.check_properties(p jsonb) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.refuse_property(key, 'it comes from a configuration provider', 'Put the value itself in its place.')
    FROM jsonb_each_text(p) WHERE ces_internal.is_translated_property(key) AND key || value ~ '\$\{[^}]*\}';

    PERFORM ces_internal.refuse_property(name, CASE WHEN harmless IS NULL THEN 'ces has no equal of it' ELSE 'ces has no equal of this value' END)
    FROM ces_internal.fixed_properties() WHERE p ? name AND (p->>name ~* ('^(' || harmless || ')$')) IS NOT TRUE;

    PERFORM ces_internal.refuse_property(key, 'ces has only the hash with v2',
                                         'column.mask.hash.v2 gives other values, so load your consumers anew if you change to it.')
    FROM jsonb_object_keys(p) AS key WHERE key ~ '^column\.mask\.hash\.' AND NOT ces_internal.is_translated_property(key);

    -- It may be misspelt, or newer than we are.
    PERFORM ces_internal.refuse_property(key, 'it is unknown',
                format('The nearest is "%s". If it has no bearing on the records, take it out.',
                       ces_internal.nearest_word(key, ces_internal.translated_properties() || ARRAY(SELECT name FROM ces_internal.fixed_properties()))))
    FROM jsonb_object_keys(p) AS key
    WHERE NOT ces_internal.is_translated_property(key) AND NOT ces_internal.is_ignored_property(key)
      AND key NOT IN (SELECT name FROM ces_internal.fixed_properties());

    PERFORM ces_internal.refuse_property(level || '.exclude.list', format('the connector also has %s.include.list', level), 'Debezium takes only one of them.')
    FROM unnest('{schema, table, column}'::text[]) AS level WHERE p ?& ARRAY[level || '.include.list', level || '.exclude.list'];
    PERFORM ces_internal.refuse_property('topic.prefix', 'it is missing', 'Give the whole of the connector''s JSON.') WHERE NOT p ? 'topic.prefix';
END $$;

-- Returns the properties that begin with the prefix, without it.
CREATE FUNCTION ces_internal.properties_under(p jsonb, prefix text) RETURNS jsonb IMMUTABLE
RETURN (SELECT coalesce(jsonb_object_agg(substr(key, length(prefix) + 1), value), '{}') FROM jsonb_each(p) WHERE starts_with(key, prefix));

-- Returns a regular expression of Java's as one of ours, without its anchors.  What only Java has is an error.
CREATE FUNCTION ces_internal.translated_regex(property text, java text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    result text := (
        SELECT string_agg(CASE WHEN t[1] LIKE '\\Q%' THEN regexp_replace(regexp_replace(t[1], '^\\Q|\\E$', '', 'g'), '\W', '\\\&', 'g')
                               ELSE CASE t[1] WHEN '\b' THEN '\y' WHEN '\B' THEN '\Y' WHEN '\z' THEN '\Z' ELSE t[1] END END, '')
        FROM regexp_matches(regexp_replace(java, '^(\(\?i\))?\^?|(?<!\\)[$]$', '', 'g'), '\\Q(?:(?!\\E).)*(?:\\E)?|\\.|.', 'g') AS t);
BEGIN
    -- We would read these, but otherwise than Java does.
    IF result ~ '\[[^]]*(&&|\[)' THEN
        RAISE invalid_regular_expression USING MESSAGE = 'PostgreSQL has no character class within another';
    END IF;
    PERFORM '' ~ result;
    RETURN result;
EXCEPTION WHEN invalid_regular_expression THEN
    PERFORM ces_internal.refuse_property(property, SQLERRM, 'Write it with what Java''s and PostgreSQL''s regular expressions have in common.');
END $$;

-- A comma within an expression has a backslash before it.
CREATE FUNCTION ces_internal.regex_items(list text) RETURNS text[] IMMUTABLE STRICT
RETURN ARRAY(SELECT replace(btrim(m[1], E' \t\r\n'), '\,', ',') FROM regexp_matches(list, '(?:\\.|[^,])+', 'g') AS m WHERE m[1] ~ '\S');

CREATE FUNCTION ces_internal.anchored(regex text) RETURNS text IMMUTABLE
RETURN '^(?:' || regex || ')$';

-- Returns one expression for the property's list, to be matched without regard to case; or NULL if there is no such property.
CREATE FUNCTION ces_internal.list_regex(p jsonb, property text) RETURNS text STABLE
RETURN (SELECT string_agg(ces_internal.translated_regex(property, item), '|') FROM unnest(ces_internal.regex_items(p->>property)) AS item);

-- Returns whether the expression only spells out names.  Few people escape the dots between their parts.
CREATE FUNCTION ces_internal.is_literal(regex text) RETURNS boolean IMMUTABLE
RETURN regex ~ '^([\w|-]|\\?\.)+$';
