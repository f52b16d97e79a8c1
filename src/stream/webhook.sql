-- What a webhook's group and credential may be.

-- A webhook has no topics.  Its host and port stand in for the brokers, which is what a credential is lent for.
CREATE FUNCTION ces_internal.with_webhook_location(g ces.group_config, input text) RETURNS ces.group_config
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF input ~ '\{(schema|table)\}' THEN
        PERFORM ces_internal.refuse_location('a webhook''s address cannot hold {schema} or {table}',
                                             'Each event names its table. For another address, make another group.');
    END IF;
    SELECT url, host_and_port, '' INTO g.destination_location, g.brokers, g.topic
    FROM ces_internal.parse_url(coalesce(ces_internal.unwrap(input), ''), 'destination_location', 1000);
    RETURN g;
END $$;

CREATE FUNCTION ces_internal.check_credential_suits_webhook(c ces.credential_config, g ces.group_config) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF c.kind NOT IN ('Signing Secret', 'Bearer Token', 'HTTP Header', 'Query String', 'OAuth Client', 'Password',
                      'Client Certificate', 'Anonymous') OR c.mechanism LIKE 'SCRAM%' THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_UNSUPPORTED_IDENTITY,
                                  format('stream group "%s" cannot log in to its webhook by %s', g.name, coalesce(c.mechanism, c.kind)),
                                  'Use a user name and a password, or a Signing Secret, Bearer Token, HTTP Header, Query String, '
                                  'OAuth Client, Client Certificate or Anonymous credential.');
    END IF;
    PERFORM ces_internal.check_url_has_tls(c, g.destination_location, format('the webhook of stream group "%s"', g.name));
END $$;

-- Call this once all of a group's settings are in its row.
CREATE FUNCTION ces_internal.check_webhook_group(g ces.group_config) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF g.destination_type <> 'Webhook' THEN
        RETURN;
    ELSIF g.encoding NOT IN ('JSON', 'Protobuf') THEN
        PERFORM ces_internal.fail('feature_not_supported', CES_ERROR_VALUE_NOT_ALLOWED,
                                  format('a webhook cannot take the %s encoding', g.encoding),
                                  'A webhook gets CloudEvents: use JSON or Protobuf.');
    ELSIF g.topic_options IS NOT NULL THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_INVALID_ARGUMENT, 'a webhook has no topics',
                                  'Leave out topic_options, or remove them with an empty string.');
    END IF;
END $$;
