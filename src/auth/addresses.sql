-- HTTP addresses, and who may have the server connect where.  No message repeats an address that has not been
-- understood, since people paste secrets there.

CREATE FUNCTION ces_internal.allows_address(host_and_port text, is_broker boolean) RETURNS boolean
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_allows_address';

CREATE FUNCTION ces_internal.caller_is_superuser() RETURNS boolean STABLE
RETURN (SELECT rolsuper FROM pg_roles WHERE oid = ces_internal.caller());

-- "what" is a phrase such as 'a webhook'.  The same list is checked again at each connection.
CREATE FUNCTION ces_internal.require_allowed(host_and_port text, what text, is_broker boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT ces_internal.caller_is_superuser() AND NOT ces_internal.allows_address(host_and_port, is_broker) THEN
        PERFORM ces_internal.fail('insufficient_privilege', CES_ERROR_PERMISSION_DENIED,
                                  format('permission denied to use %s at %s', what, host_and_port),
                                  'Only a superuser may give an address that is not in ces.allowed_destinations.');
    END IF;
END $$;

-- Returns the address with its scheme and host in lower case, and its host:port.  Addresses are shown in views and
-- errors, so the parts that tend to hold secrets are refused.
CREATE FUNCTION ces_internal.parse_url(input text, parameter text, max_length integer, OUT url text, OUT host_and_port text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text[] := regexp_match(input, format('^(https?)://(%s)(?::([0-9]{1,5}))?(/[A-Za-z0-9._~%%!$&()*+,;=:@/-]*)?$',
                                               ces_internal.host_pattern()), 'i');
    scheme text := lower(parts[1] COLLATE "C");
BEGIN
    IF parts IS NULL AND input ~ '^[^?]*@' THEN
        PERFORM ces_internal.refuse_location(format('%s cannot hold a user name or a password', parameter),
                                             'Give those to ces.create_credential(), and use that credential.');
    ELSIF input ~ '\?' THEN
        PERFORM ces_internal.refuse_location(format('%s cannot have a query', parameter),
            'A query may hold a secret. For a webhook, make what follows the "?" the secret of a Query String credential.');
    ELSIF parts IS NULL OR length(input) > max_length THEN
        PERFORM ces_internal.refuse_location(format('%s is malformed', parameter),
                                             format('Write one address of up to %s characters: https://host[:port][/path].', max_length));
    END IF;
    url := concat(scheme, '://', lower(parts[2] COLLATE "C"), ':' || parts[3], parts[4]);
    host_and_port := (ces_internal.parse_brokers(concat(parts[2], ':' || parts[3]), parameter,
                                                 CASE scheme WHEN 'https' THEN 443 ELSE 80 END))[1];
END $$;

-- "whose" is a phrase such as 'its token_url'.
CREATE FUNCTION ces_internal.check_url_has_tls(c ces.credential_config, url text, whose text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF c.tls AND url NOT LIKE 'https:%' THEN
        PERFORM ces_internal.refuse_credential(format('credential "%s" is for TLS, but %s has none', c.name, whose),
            'Use an https:// address, or give the credential tls => 0 to send its secret in the clear.');
    END IF;
END $$;
