-- A group's schema_registry and schema_registry_credential.

CREATE FUNCTION ces_internal.check_credential_suits_registry(c ces.credential_config, g ces.group_config) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF c.kind NOT IN ('Password', 'Bearer Token', 'OAuth Client', 'Client Certificate', 'Anonymous') OR c.mechanism LIKE 'SCRAM%' THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_UNSUPPORTED_IDENTITY,
                                  format('stream group "%s" cannot log in to its schema registry by %s', g.name, coalesce(c.mechanism, c.kind)),
                                  'Use a user name and a password, or a Bearer Token, OAuth Client, Client Certificate or Anonymous credential.');
    END IF;
    PERFORM ces_internal.check_url_has_tls(c, g.schema_registry, format('the schema registry of stream group "%s"', g.name));
END $$;

-- Returns "g" with this registry.  The group's encoding must be set.  A NULL argument keeps what the group has, and
-- an empty string removes its credential.  What a restored group has is checked as if it were given now.
CREATE FUNCTION ces_internal.with_schema_registry(g ces.group_config, schema_registry text, schema_registry_credential text)
RETURNS ces.group_config LANGUAGE plpgsql STABLE AS $$
DECLARE
    address text := ces_internal.changed(schema_registry, g.schema_registry);
    credential text := CASE WHEN schema_registry_credential IS NULL THEN quote_ident(g.schema_registry_credential)
                            WHEN ces_internal.unwrap(schema_registry_credential) <> '' THEN schema_registry_credential END;
    parsed record;
    c ces.credential_config;
BEGIN
    IF g.encoding <> 'DebeziumAvro' THEN
        IF num_nonnulls(address, credential) > 0 THEN
            PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_INVALID_ARGUMENT,
                                      'a schema registry is only for the DebeziumAvro encoding',
                                      'Leave out schema_registry and its credential, or pass encoding => ''DebeziumAvro''.');
        END IF;
        RETURN g;
    ELSIF address IS NULL THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_MISSING_ARGUMENT,
                                  'the DebeziumAvro encoding needs a schema_registry',
                                  'Give the address of a registry that has Confluent''s API: https://host[:port][/path].');
    ELSIF num_nonnulls(schema_registry, schema_registry_credential) = 0 AND NOT g.suspended THEN
        RETURN g;
    END IF;

    parsed := ces_internal.parse_url(rtrim(address, '/'), 'schema_registry', 250);
    IF parsed.url IS DISTINCT FROM g.schema_registry OR g.suspended THEN
        PERFORM ces_internal.require_allowed(parsed.host_and_port, 'a schema registry');
        g.registry_by_superuser := ces_internal.caller_is_superuser();
    ELSIF schema_registry IS NOT NULL AND ces_internal.caller_is_superuser() THEN
        g.registry_by_superuser := true;
    END IF;
    g.schema_registry := parsed.url;

    IF credential IS NOT NULL THEN
        c := ces_internal.find_credential(credential, 'schema_registry_credential');
        PERFORM ces_internal.require_credential_use(c, parsed.host_and_port), ces_internal.check_credential_suits_registry(c, g);
    END IF;
    g.schema_registry_credential := c.name;
    RETURN g;
END $$;
