-- A group's "delivery"; see delivery/once.c.

-- The group's id and destination must be set.  NULL keeps what it has.
CREATE FUNCTION ces_internal.with_delivery(g ces.group_config, delivery text) RETURNS ces.group_config
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF ces_internal.keyword(coalesce(delivery, 'at_least_once'), 'delivery', 'at_least_once', 'exactly_once') = 'exactly_once' THEN
        g.transactional_id := coalesce(g.transactional_id, 'ces-' || g.group_id);
    END IF;

    IF g.transactional_id IS NOT NULL AND g.destination_type <> 'Kafka' THEN
        PERFORM ces_internal.fail('feature_not_supported', CES_ERROR_VALUE_NOT_ALLOWED,
                                  'exactly-once delivery needs destination_type Kafka',
                                  'It rests on Kafka''s transactions. Elsewhere, consumers drop repeats by their id.');
    ELSIF g.transactional_id IS NULL AND 'transaction.timeout.ms' = ANY (g.client_options) THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_VALUE_NOT_ALLOWED,
                                  'client option "transaction.timeout.ms" is only for exactly-once delivery',
                                  'Leave it out, or pass delivery => ''exactly_once''.');
    END IF;
    RETURN g;
END $$;

CREATE FUNCTION ces_internal.delivery_of(g ces.group_config) RETURNS text IMMUTABLE
RETURN CASE WHEN (g).transactional_id IS NULL THEN 'at_least_once' ELSE 'exactly_once' END;

-- A repair is owed once its event has committed, and only reading that event again could tell the next worker so.
CREATE FUNCTION ces_internal.check_identity_suits_delivery(g ces.group_config, replica_identity text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF g.transactional_id IS NOT NULL AND replica_identity = 'key' THEN
        PERFORM ces_internal.fail('feature_not_supported', CES_ERROR_VALUE_NOT_ALLOWED,
                                  'exactly-once delivery needs the full replica identity',
                                  'With replica_identity => ''key'', a row may have to be sent again. Leave it out, or use another group.');
    END IF;
END $$;

-- Returns each start with the end of its WAL, which is where the next one began.
CREATE FUNCTION ces_internal.record_server_start(new_token bigint, start_lsn pg_lsn) RETURNS TABLE (token bigint, end_lsn pg_lsn)
BEGIN ATOMIC
    INSERT INTO ces.server_start
    SELECT new_token, coalesce(max(s.number), 0) + 1, record_server_start.start_lsn FROM ces.server_start AS s
    ON CONFLICT DO NOTHING;
    SELECT s.token, lead(s.start_lsn) OVER (ORDER BY s.number) FROM ces.server_start AS s;
END;

CREATE FUNCTION ces_internal.record_claim(group_id uuid, transactional_id text, brokers text) RETURNS void
BEGIN ATOMIC
    DELETE FROM ces.destination_claim AS c WHERE NOT EXISTS (SELECT FROM ces.group_config AS g WHERE g.group_id = c.group_id);
    INSERT INTO ces.destination_claim VALUES (group_id, transactional_id, brokers)
    ON CONFLICT (group_id) DO UPDATE SET transactional_id = excluded.transactional_id, brokers = excluded.brokers;
END;

-- Whether the group has stopped because of the position that its destination keeps.
CREATE FUNCTION ces_internal.has_lost_claim(g ces.group_config) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM ces.status AS s WHERE s.stream_group_name = g.name AND s.state = 'stopped'
                                                 AND starts_with(s.last_error, 'exactly-once delivery cannot go on'));
END $$;

-- Under a new id the group has no position at its destination, and cannot disturb the server that it was copied from.
CREATE FUNCTION ces_internal.renew_claim(g ces.group_config, is_lost boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ces.gap (feature, name, reason, from_lsn, to_lsn)
    SELECT 'stream', g.name, 'the destination''s position was given up, so it may have repeats or changes that this server lacks',
           s.delivered_lsn, s.delivered_lsn
    FROM ces.status AS s WHERE s.stream_group_name = g.name AND is_lost;
    UPDATE ces.group_config SET transactional_id = format('ces-%s-%s', group_id, left(gen_random_uuid()::text, 8))
    WHERE group_id = g.group_id AND transactional_id IS NOT NULL;
END $$;
