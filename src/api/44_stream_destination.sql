-- Checks a group's destination.

-- Returns "g" with this destination; a NULL argument keeps what the group has.
CREATE FUNCTION ces_internal.with_destination(g ces.group_config, destination_type text,
                                              destination_location text, destination_credential text,
                                              client_options text) RETURNS ces.group_config
LANGUAGE plpgsql AS $$
DECLARE
    address CONSTANT text := '(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?';
    parts text[];
BEGIN
    g.destination_type := ces_internal.keyword(coalesce(destination_type, g.destination_type),
                                               'destination_type', 'Kafka');
    g.destination_location := btrim(coalesce(destination_location, g.destination_location), E' \t\r\n');

    parts := regexp_match(g.destination_location,
                          format('^(%s(?:\s*,\s*%1$s)*)/((?:[A-Za-z0-9._-]|\{schema\}|\{table\}){1,249})$', address));
    IF parts IS NULL OR length(g.destination_location) > 1000 THEN
        PERFORM ces_internal.fail('invalid_parameter_value', 23642, 'destination_location is malformed',
                                  'Write host:port/topic, with no scheme; separate several brokers with commas.');
    END IF;
    g.brokers := regexp_replace(parts[1], '\s', '', 'g');
    g.topic := parts[2];
    RETURN g;
END $$;

