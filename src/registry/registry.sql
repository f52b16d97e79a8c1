-- A group's schema_registry and schema_registry_credential.  No message repeats an address that has not been
-- understood, since people paste passwords there.

-- Returns the address with its scheme and host in lower case and no final slash, and its host:port.
CREATE FUNCTION ces_internal.parse_registry(input text, OUT url text, OUT host_and_port text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text[] := regexp_match(rtrim(input, '/'), format('^(https?)://(%s)(?::([0-9]{1,5}))?((?:/[A-Za-z0-9._~%%-]+)*)$',
                                                           ces_internal.host_pattern()), 'i');
    scheme text := lower(parts[1] COLLATE "C");
BEGIN
    IF input ~ '@' THEN
        PERFORM ces_internal.refuse_location('schema_registry cannot hold a user name or a password',
                                             'Give those to ces.create_credential(), and its name as schema_registry_credential.');
    ELSIF parts IS NULL OR length(input) > 250 THEN
        PERFORM ces_internal.refuse_location('schema_registry is malformed',
                                             'Write one address of up to 250 characters: https://host[:port][/path].');
    END IF;
    url := concat(scheme, '://', lower(parts[2] COLLATE "C"), ':' || parts[3], parts[4]);
    host_and_port := (ces_internal.parse_brokers(concat(parts[2], ':' || parts[3]), 'schema_registry',
                                                 CASE scheme WHEN 'https' THEN 443 ELSE 80 END))[1];
END $$;

CREATE FUNCTION ces_internal.check_credential_suits_registry(c ces.credential_config, g ces.group_config) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF c.kind NOT IN ('Password', 'Bearer Token', 'Client Certificate', 'Anonymous') OR c.mechanism LIKE 'SCRAM%' THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_UNSUPPORTED_IDENTITY,
                                  format('stream group "%s" cannot log in to its schema registry by %s', g.name, coalesce(c.mechanism, c.kind)),
                                  'Use a user name and a password, or a Bearer Token, Client Certificate or Anonymous credential.');
    ELSIF c.tls AND g.schema_registry NOT LIKE 'https:%' THEN
        PERFORM ces_internal.refuse_credential(
            format('credential "%s" is for TLS, but the schema registry of stream group "%s" has none', c.name, g.name),
            'Use an https:// address, or give the credential tls => 0 to send its secret in the clear.');
    END IF;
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

    parsed := ces_internal.parse_registry(address);
    IF (parsed.url IS DISTINCT FROM g.schema_registry OR g.suspended)
       AND NOT (SELECT rolsuper FROM pg_roles WHERE oid = ces_internal.caller()) THEN
        PERFORM ces_internal.fail('insufficient_privilege', CES_ERROR_PERMISSION_DENIED,
                                  format('permission denied to give stream group "%s" a schema registry', g.name),
                                  'The server would send requests to that address, so only a superuser may choose it.');
    END IF;
    g.schema_registry := parsed.url;

    IF credential IS NOT NULL THEN
        c := ces_internal.find_credential(credential, 'schema_registry_credential');
        PERFORM ces_internal.require_credential_use(c, parsed.host_and_port), ces_internal.check_credential_suits_registry(c, g);
    END IF;
    g.schema_registry_credential := c.name;
    RETURN g;
END $$;
