-- The outbox: an application's own events, sent if and only if their transaction commits.

-- This does not go by the transaction's snapshot.
CREATE FUNCTION ces_internal.group_exists(group_id uuid) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_group_exists';

CREATE FUNCTION ces_internal.emit(stream_group_name text, type text, data jsonb, key text DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config;
BEGIN
    -- ces.apply() keeps us out of this table while it replaces a group, and we must then find the new one.
    LOCK TABLE ces.control IN ROW EXCLUSIVE MODE;
    g := ces_internal.find_group(stream_group_name);
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') AND NOT ces_internal.group_exists(g.group_id) THEN
        PERFORM ces_internal.fail('serialization_failure', NULL,
                                  format('could not serialize access due to a change to stream group "%s"', g.name),
                                  'The transaction might succeed if retried.');
    END IF;

    type := btrim(type, E' \t\r\n');
    IF type IS NULL OR octet_length(type) NOT BETWEEN 1 AND 255 OR type ~ '[[:cntrl:]]' THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL,
                                  'type is NULL, empty, longer than 255 bytes or has a control character',
                                  'Give a CloudEvents type, such as com.example.order.placed.');
    ELSIF type COLLATE "C" ~* '^(ces|com\.microsoft\.sql\.ces)\.' THEN
        PERFORM ces_internal.fail('reserved_name', NULL, format('event type "%s" is reserved', type),
                                  'Types that begin with "ces." or "com.microsoft.SQL.CES." are for changes to tables.');
    ELSIF data IS NULL THEN
        PERFORM ces_internal.fail('null_value_not_allowed', NULL, 'data cannot be NULL',
                                  'Pass ''{}'' or ''null'' for an event that has no data.');
    END IF;

    PERFORM ces_internal.send_control('outbox', NULL, g.group_id, type, key, data::text);
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.emit', 'by_anyone',
    'send an event of your own to a stream group when this transaction commits');
REVOKE ALL ON FUNCTION ces.emit FROM PUBLIC;
GRANT EXECUTE ON FUNCTION ces.emit TO pg_database_owner WITH GRANT OPTION;
