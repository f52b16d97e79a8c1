-- Checks a group's destination.  No message repeats a location that has not been understood, since
-- people paste connection strings there.

CREATE FUNCTION ces_internal.parse_client_options(input text, destination_type text) RETURNS text[]
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_parse_client_options';

CREATE FUNCTION ces_internal.destination_types(OUT name text, OUT service text) RETURNS SETOF record
LANGUAGE c IMMUTABLE ROWS 4 AS 'MODULE_PATHNAME', 'ces_sql_destination_types';

CREATE FUNCTION ces_internal.is_event_hubs(destination_type text) RETURNS boolean IMMUTABLE
RETURN (SELECT service = 'Event Hubs' FROM ces_internal.destination_types() WHERE name = destination_type);

CREATE FUNCTION ces_internal.topic_name(pattern text, schema_name text, table_name text) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_topic_name';

-- Event Hubs keeps names in lower case, and a Kafka client compares them exactly.  The group keeps
-- its topic as it was typed, since the beginning of a pattern is part of Debezium's keys.
CREATE FUNCTION ces_internal.spelled_topic(g ces.group_config, topic text) RETURNS text IMMUTABLE
RETURN CASE WHEN ces_internal.is_event_hubs((g).destination_type) THEN lower(topic COLLATE "C") ELSE topic END;

CREATE FUNCTION ces_internal.table_topic(g ces.group_config, relid regclass) RETURNS text STABLE
RETURN (SELECT ces_internal.spelled_topic(g, ces_internal.topic_name((g).topic, n.nspname, c.relname))
        FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace WHERE c.oid = relid);

CREATE FUNCTION ces_internal.refuse_location(message text, hint text) RETURNS void STABLE
RETURN ces_internal.fail('invalid_parameter_value', CES_ERROR_BAD_LOCATION, message, hint);

CREATE FUNCTION ces_internal.destination_type(input text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF input ~* 'amqp' THEN
        PERFORM ces_internal.fail('feature_not_supported', CES_ERROR_VALUE_NOT_ALLOWED,
                                  'AMQP destinations are not supported',
                                  'Use AzureEventHubs with port 9093. Consumers can still read the hub over AMQP.');
    END IF;
    RETURN ces_internal.keyword(CASE WHEN input ~ '=' THEN '...' ELSE input END, 'destination_type',
                                VARIADIC ARRAY(SELECT name FROM ces_internal.destination_types()));
END $$;

-- Turns "host[:port], ..." into an array of host:port.  With no default, a port is required.
-- SQL Server's "host,port" is one broker too.
CREATE FUNCTION ces_internal.parse_brokers(input text, parameter text, default_port integer) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    pattern CONSTANT text := format('^\s*(%s)\s*(?::\s*([^:\s]*)\s*)?$', ces_internal.host_pattern());
    brokers text[];
    broker text;
    parts text[];
    port integer;
BEGIN
    FOREACH broker IN ARRAY regexp_split_to_array(regexp_replace(coalesce(input, ''), ',(?=\s*[0-9]+\s*(,|$))', ':', 'g'), ',') LOOP
        parts := regexp_match(broker, pattern);
        IF parts IS NULL OR parts[1] ~ '\.\.' OR length(parts[1]) > 253 THEN
            PERFORM ces_internal.refuse_location(format('%s has a missing or malformed host', parameter),
                'Write host:port, with an IPv6 address in brackets; separate several brokers with commas.');
        END IF;
        port := CASE WHEN parts[2] IS NULL THEN default_port WHEN parts[2] ~ '^[0-9]{1,5}$' THEN parts[2]::integer END;
        IF port IS NULL OR port NOT BETWEEN 1 AND 65535 THEN
            PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_BAD_PORT,
                                      format('%s has a missing or invalid port', parameter),
                                      'A port is a number from 1 to 65535. Event Hubs uses 9093.');
        END IF;
        brokers := brokers || format('%s:%s', lower(parts[1] COLLATE "C"), port);
    END LOOP;
    RETURN brokers;
END $$;

-- A connection string supplies the host, or the host and the hub, that a location leaves out.
CREATE FUNCTION ces_internal.complete_location(input text, c ces.credential_config) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    location text := regexp_replace(coalesce(ces_internal.unwrap(input), ''), '^\[([^][]*/[^][]*)\]$', '\1');
BEGIN
    IF ces_internal.is_connection_string(location) THEN
        PERFORM ces_internal.refuse_location('destination_location cannot be a connection string',
                                             'Give that to ces.create_credential() as the secret, and write host:port/hub here.');
    ELSIF location ~ '://' THEN
        PERFORM ces_internal.refuse_location('destination_location cannot have a scheme',
                                             'Write host:port/topic, with no sb://, https:// or the like in front. A URL needs destination_type Webhook.');
    END IF;

    location := rtrim(location, '/');
    RETURN CASE WHEN c.host IS NULL OR location ~ '/' THEN location
                WHEN location = '' THEN concat(c.host, '/', c.hub)
                WHEN location ~ '[:,]' OR lower(location) = c.host THEN concat(location, '/', c.hub)
                ELSE c.host || '/' || location END;
END $$;

CREATE FUNCTION ces_internal.with_location(g ces.group_config, input text, c ces.credential_config)
RETURNS ces.group_config LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_event_hubs boolean := ces_internal.is_event_hubs(g.destination_type);
    location text := ces_internal.complete_location(input, c);
    parts text[] := string_to_array(location, '/');
BEGIN
    IF cardinality(parts) <> 2 OR length(location) > 1000 THEN
        PERFORM ces_internal.refuse_location('destination_location is malformed',
                                             'Write host:port/topic, with one slash and at most 1000 characters.');
    END IF;
    g.destination_location := regexp_replace(location, '\s', '', 'g');
    g.brokers := array_to_string(ces_internal.parse_brokers(parts[1], 'destination_location',
                                     CASE WHEN is_event_hubs AND c.is_emulator IS NOT TRUE THEN 9093 ELSE 9092 END), ',');
    g.topic := btrim(parts[2], E' \t\r\n');

    IF g.topic !~ '^([A-Za-z0-9._-]|\{schema\}|\{table\})+$' OR length(g.topic) > 249 OR g.topic IN ('.', '..') THEN
        PERFORM ces_internal.refuse_location('destination_location has a missing or malformed topic',
            'A topic is up to 249 letters, digits, dots, underscores and hyphens, and may hold {schema} and {table}.');
    ELSIF is_event_hubs AND g.topic ~ '^[._-]' THEN
        PERFORM ces_internal.refuse_location('destination_location has a malformed hub',
                                             'The name of a hub begins with a letter or a digit.');
    ELSIF is_event_hubs AND g.brokers ~ ',' THEN
        PERFORM ces_internal.refuse_location('an event hub has only one host', 'Write NAMESPACE.servicebus.windows.net:9093/HUB.');
    ELSIF is_event_hubs AND g.brokers ~ ':567[12]$' THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_BAD_PORT,
                                  'destination_location has the port of AMQP',
                                  'ces uses the Kafka endpoint, on port 9093.');
    END IF;
    RETURN g;
END $$;

CREATE FUNCTION ces_internal.check_credential_suits(c ces.credential_config, g ces.group_config) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_event_hubs boolean := ces_internal.is_event_hubs(g.destination_type);
    needs_kafka boolean := c.kind IN ('Client Certificate', 'OAuth Client', 'Anonymous') OR c.mechanism LIKE 'SCRAM%';
BEGIN
    IF g.destination_type = 'Webhook' THEN
        PERFORM ces_internal.check_credential_suits_webhook(c, g);
    ELSIF c.kind IN ('Mask Secret', 'Bearer Token', 'HTTP Header', 'Query String', 'Signing Secret') THEN
        PERFORM ces_internal.refuse_credential(format('stream group "%s" cannot log in with credential "%s"', g.name, c.name),
                                               CASE c.kind WHEN 'Mask Secret' THEN 'A Mask Secret is for column_masks.'
                                                           WHEN 'Bearer Token' THEN 'A Bearer Token is for a schema registry or a webhook.'
                                                           ELSE 'That kind is for a webhook.' END);
    ELSIF (CASE WHEN needs_kafka THEN is_event_hubs ELSE c.kind <> 'Password' AND NOT is_event_hubs END) THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_UNSUPPORTED_IDENTITY,
                                  format('stream group "%s" cannot log in by %s', g.name, coalesce(c.mechanism, c.kind)),
                                  format('That is for destination_type %s.',
                                         CASE WHEN needs_kafka THEN 'Kafka' ELSE 'AzureEventHubs' END));
    ELSIF lower(c.hub) <> lower(g.topic) THEN
        PERFORM ces_internal.refuse_location(
            format('credential "%s" is for hub "%s", but stream group "%s" sends to "%s"', c.name, c.hub, g.name, g.topic),
            'Use the EntityPath of the connection string as the hub, or a connection string of the whole namespace.');
    END IF;
END $$;

-- Returns "g" with this destination.  A NULL argument keeps what the group has, and an empty
-- string removes its credential or its options.
CREATE FUNCTION ces_internal.with_destination(g ces.group_config, destination_type text,
                                              destination_location text, destination_credential text,
                                              client_options text) RETURNS ces.group_config
LANGUAGE plpgsql AS $$
DECLARE
    former_options text := (SELECT string_agg(g.client_options[i] || '=' || g.client_options[i + 1], ',' ORDER BY i)
                            FROM generate_series(1, cardinality(g.client_options), 2) AS i);
    c ces.credential_config;
BEGIN
    g.destination_type := ces_internal.destination_type(coalesce(destination_type, g.destination_type));
    g.client_options := ces_internal.parse_client_options(coalesce(ces_internal.unwrap(client_options), former_options),
                                                          g.destination_type);
    IF g.brokers IS NOT NULL AND num_nonnulls(destination_type, destination_location, destination_credential) = 0 THEN
        RETURN g;
    END IF;

    IF destination_credential IS NULL THEN
        SELECT * INTO c FROM ces.credential_config WHERE name = g.credential;
    ELSIF ces_internal.unwrap(destination_credential) <> '' THEN
        c := ces_internal.find_credential(destination_credential, 'destination_credential');
    END IF;
    IF destination_credential IS NOT NULL THEN
        g.credential := c.name;
    END IF;

    IF g.destination_type = 'Webhook' THEN
        g := ces_internal.with_webhook_location(g, coalesce(destination_location, g.destination_location));
        PERFORM ces_internal.require_allowed(g.brokers, 'a webhook');
    ELSE
        g := ces_internal.with_location(g, coalesce(destination_location, g.destination_location), c);
        PERFORM ces_internal.require_allowed(broker, 'a broker', is_broker => true) FROM string_to_table(g.brokers, ',') AS broker;
    END IF;
    IF c.name IS NOT NULL THEN
        PERFORM ces_internal.require_credential_use(c, g.brokers);
        PERFORM ces_internal.check_credential_suits(c, g);
    ELSIF g.credential IS NOT NULL THEN
        PERFORM ces_internal.find_credential(g.credential, 'destination_credential');
    ELSIF ces_internal.is_event_hubs(g.destination_type) THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_MISSING_ARGUMENT,
                                  'Event Hubs needs a destination_credential',
                                  'Make one with ces.create_credential().');
    END IF;
    RETURN g;
END $$;
