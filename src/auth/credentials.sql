-- Shows credentials, and reads one as people paste it.

CREATE FUNCTION ces_internal.seal_secret(secret text) RETURNS bytea
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_seal_secret';

CREATE FUNCTION ces_internal.reseal_secret(sealed bytea) RETURNS bytea
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_reseal_secret';

-- Seals anew the secrets that 1.0 sealed.  An update that comes before the restart cannot, so the
-- stream worker and save_credential() call this too.  The worker must not wait for a row.
CREATE FUNCTION ces_internal.reseal_secrets() RETURNS void
BEGIN ATOMIC
    UPDATE ces.credential_secret SET sealed = coalesce(ces_internal.reseal_secret(sealed), '')
    WHERE secret_id IN (SELECT secret_id FROM ces.credential_secret WHERE substr(sealed, 1, 1) = '\x00' FOR UPDATE SKIP LOCKED);
END;

CREATE VIEW ces.credentials AS
SELECT c.name AS credential_name, c.kind, s.owner::regrole, c.user_name, c.mechanism, c.tenant_id, c.client_id,
       c.host, c.hub, c.tls, c.ca_certificate IS NOT NULL AS has_ca_certificate, s.owner IS NOT NULL AS is_set,
       c.token_url, c.scope,
       (SELECT string_agg(c.extensions[i] || '=' || c.extensions[i + 1], ', ' ORDER BY i)
        FROM generate_series(1, cardinality(c.extensions), 2) AS i) AS extensions
FROM ces.credential_config AS c
LEFT JOIN ces.credential_secret AS s USING (secret_id);
COMMENT ON VIEW ces.credentials IS 'the credentials, without their secrets';

CREATE VIEW ces.credential_grants AS
SELECT name AS credential_name, grantee::regrole, brokers FROM ces.credential_grant;
COMMENT ON VIEW ces.credential_grants IS 'who may use a credential besides its owner, and for which brokers';

GRANT SELECT ON ces.credentials, ces.credential_grants TO pg_database_owner;

-- Removes the blanks and the quotes, or N'...', that came along when a value was pasted.
CREATE FUNCTION ces_internal.unwrap(input text) RETURNS text IMMUTABLE STRICT
RETURN btrim(regexp_replace(btrim(input, E' \t\r\n'), '^(?:[Nn]?''(.*)''|"(.*)")$', '\1\2'), E' \t\r\n');

-- Returns a setting's value after an alteration.  NULL keeps it, and an empty string clears it.
CREATE FUNCTION ces_internal.changed(input text, former text) RETURNS text IMMUTABLE
RETURN nullif(coalesce(ces_internal.unwrap(input), former), '');

CREATE FUNCTION ces_internal.host_pattern() RETURNS text IMMUTABLE
RETURN '[A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*\]';

CREATE FUNCTION ces_internal.is_connection_string(input text) RETURNS boolean IMMUTABLE
RETURN coalesce(input ~* '(^|[;''"\s])(Endpoint|SharedAccess[a-z]*)\s*=', false);

CREATE FUNCTION ces_internal.is_policy_key(input text) RETURNS boolean IMMUTABLE
RETURN input ~ '^[A-Za-z0-9+/]{43}=$';

-- No message here repeats its input, which may be a secret in the wrong place.
CREATE FUNCTION ces_internal.refuse_credential(message text, hint text) RETURNS void STABLE
RETURN ces_internal.fail('invalid_parameter_value', CES_ERROR_INVALID_ARGUMENT, message, hint);

-- Returns the string's values, keyed by their names in lower case.  A value may itself hold "=", as
-- keys do.
CREATE FUNCTION ces_internal.connection_string_fields(input text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fields jsonb := '{}';
    item text;
    pair text[];
BEGIN
    FOREACH item IN ARRAY string_to_array(ces_internal.unwrap(input), ';') LOOP
        CONTINUE WHEN item ~ '^\s*$';
        pair := regexp_match(item, '^\s*([A-Za-z]+)\s*=\s*([!-~]+)\s*$');
        IF pair IS NULL OR fields ? lower(pair[1] COLLATE "C") THEN
            PERFORM ces_internal.refuse_credential('the connection string is malformed',
                'Paste it whole and once: Endpoint=sb://...;SharedAccessKeyName=...;SharedAccessKey=...');
        END IF;
        fields := fields || jsonb_build_object(lower(pair[1] COLLATE "C"), pair[2]);
    END LOOP;
    RETURN fields;
END $$;

-- Fills in the credential from a connection string, and returns the string as Event Hubs spells it.
-- A port in the endpoint is for AMQP, so we drop it.
CREATE FUNCTION ces_internal.with_connection_string(INOUT c ces.credential_config, INOUT secret text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fields jsonb := ces_internal.connection_string_fields(secret);
    host text := substring(fields ->> 'endpoint' FROM format('(?i)^sb://(%s)(?::\d+)?/?$', ces_internal.host_pattern()));
    missing text := CASE WHEN host IS NULL THEN 'Endpoint=sb://HOST/'
                         WHEN NOT fields ? 'sharedaccesskeyname' THEN 'SharedAccessKeyName'
                         WHEN NOT fields ? 'sharedaccesskey' THEN 'SharedAccessKey' END;
BEGIN
    IF missing IS NOT NULL THEN
        PERFORM ces_internal.refuse_credential('the connection string lacks ' || missing,
                                               'Copy the connection string of a shared access policy that has Send.');
    END IF;
    c.host := lower(host COLLATE "C");
    c.hub := fields ->> 'entitypath';
    c.user_name := fields ->> 'sharedaccesskeyname';
    c.is_emulator := lower(fields ->> 'usedevelopmentemulator') IS NOT DISTINCT FROM 'true';

    -- These two are shown, so a lost semicolon must not put the key into them.
    IF concat(c.user_name, c.hub) !~ '^[A-Za-z0-9._-]+$' THEN
        PERFORM ces_internal.refuse_credential('the connection string''s SharedAccessKeyName or EntityPath is malformed',
                                               'Both are letters, digits, dots, underscores and hyphens.');
    END IF;
    secret := format('Endpoint=sb://%s%s;SharedAccessKeyName=%s;SharedAccessKey=%s%s%s',
                     c.host, CASE WHEN NOT c.is_emulator THEN '/' END, c.user_name, fields ->> 'sharedaccesskey',
                     CASE WHEN c.is_emulator THEN ';UseDevelopmentEmulator=true' END, ';EntityPath=' || c.hub);
END $$;

-- "identity" is the name of a kind, or else a user's.  NULL keeps the user or the kind.
CREATE FUNCTION ces_internal.credential_kind(c ces.credential_config, identity text, secret text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    word text := lower(regexp_replace(identity, '[][\s_$-]', '', 'g') COLLATE "C");
BEGIN
    IF secret ~* 'SharedAccessSignature(\s+s|\s*=)' OR
       (word = 'sharedaccesssignature' AND NOT ces_internal.is_connection_string(secret)) THEN
        PERFORM ces_internal.fail('feature_not_supported', CES_ERROR_UNSUPPORTED_IDENTITY,
                                  'Event Hubs does not take SAS tokens over the Kafka protocol',
                                  'Give the policy''s name as identity and its key as secret, or paste its connection string.');
    END IF;
    RETURN CASE WHEN word = 'managedidentity' THEN 'Managed Identity'
                WHEN word = 'workloadidentity' THEN 'Workload Identity'
                WHEN word = 'clientsecret' THEN 'Client Secret'
                WHEN word = 'clientcertificate' THEN 'Client Certificate'
                WHEN word = 'bearertoken' THEN 'Bearer Token'
                WHEN word = 'oauthclient' THEN 'OAuth Client'
                WHEN word = 'httpheader' THEN 'HTTP Header'
                WHEN word = 'querystring' THEN 'Query String'
                WHEN word = 'signingsecret' THEN 'Signing Secret'
                WHEN word = 'masksecret' THEN 'Mask Secret'
                WHEN word = 'anonymous' THEN 'Anonymous'
                WHEN word = 'connectionstring' OR ces_internal.is_connection_string(secret) THEN 'Connection String'
                WHEN identity IS NOT NULL OR (c.kind = 'Connection String' AND secret IS NOT NULL) THEN 'Password'
                ELSE c.kind END;
END $$;

-- Returns the parameters that a kind must have, and those that it may have besides tls and
-- ca_certificate.
CREATE FUNCTION ces_internal.credential_parameters(kind text, OUT required text[], OUT optional text[]) IMMUTABLE
BEGIN ATOMIC
    SELECT k.required::text[], k.optional::text[]
    FROM (VALUES ('Password', '{secret}', '{mechanism}'),
                 ('Connection String', '{secret}', '{}'),
                 ('Client Secret', '{secret, tenant_id, client_id}', '{}'),
                 ('Managed Identity', '{}', '{client_id}'),
                 ('Workload Identity', '{}', '{tenant_id, client_id}'),
                 ('Client Certificate', '{secret, certificate}', '{}'),
                 ('Bearer Token', '{secret}', '{}'),
                 ('OAuth Client', '{secret, client_id, token_url}', '{scope, extensions}'),
                 ('HTTP Header', '{secret}', '{}'),
                 ('Query String', '{secret}', '{}'),
                 ('Signing Secret', '{secret}', '{}'),
                 ('Mask Secret', '{secret}', '{}'),
                 ('Anonymous', '{}', '{}')) AS k (name, required, optional)
    WHERE k.name = kind;
END;

CREATE FUNCTION ces_internal.check_credential_parameters(c ces.credential_config, has_secret boolean) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    takes record := ces_internal.credential_parameters(c.kind);
    p record;
BEGIN
    FOR p IN SELECT * FROM unnest('{secret, tenant_id, client_id, certificate, mechanism, token_url, scope, extensions}'::text[],
                                  ARRAY[has_secret, c.tenant_id IS NOT NULL, c.client_id IS NOT NULL,
                                        c.certificate IS NOT NULL, c.mechanism IS NOT NULL, c.token_url IS NOT NULL,
                                        c.scope IS NOT NULL, c.extensions IS NOT NULL]) AS u (name, is_given) LOOP
        IF p.is_given AND p.name <> ALL (takes.required || takes.optional) THEN
            PERFORM ces_internal.refuse_credential(format('%s does not apply to a credential of kind %s', p.name, c.kind),
                                                   'Leave it out.');
        ELSIF NOT p.is_given AND p.name = ANY (takes.required) THEN
            PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_EMPTY_ARGUMENT,
                                      format('%s is required for a credential of kind %s', p.name, c.kind),
                                      format('That kind needs these parameters: %s.', array_to_string(takes.required, ', ')));
        END IF;
    END LOOP;
END $$;

-- Certificates are stored in the clear, so they must not contain a private key.
CREATE FUNCTION ces_internal.check_certificate(pem text, parameter text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pem !~ '-----BEGIN CERTIFICATE-----.*-----END CERTIFICATE-----' OR pem ~ 'PRIVATE KEY' THEN
        PERFORM ces_internal.refuse_credential(format('%s is not a certificate in PEM form', parameter),
                                               'Give the content of the file, not its name, and leave out any private key.');
    END IF;
END $$;

CREATE FUNCTION ces_internal.check_credential_values(c ces.credential_config, secret text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.check_certificate(c.certificate, 'certificate');
    PERFORM ces_internal.check_certificate(c.ca_certificate, 'ca_certificate');
    IF octet_length(secret) > 8000 OR length(c.user_name) > 256 THEN
        PERFORM ces_internal.refuse_credential('identity or secret is too long',
                                               'An identity has up to 256 characters, and a secret up to 8000 bytes.');
    ELSIF ces_internal.is_policy_key(c.user_name) THEN
        PERFORM ces_internal.refuse_credential('identity looks like a key',
                                               'Give the policy''s name as identity, and its key as secret.');
    ELSIF c.kind = 'Client Certificate' AND (secret !~ '-----BEGIN [A-Z ]*PRIVATE KEY-----' OR secret ~ '[ ,]ENCRYPTED') THEN
        PERFORM ces_internal.refuse_credential('secret is not an unencrypted private key in PEM form',
                                               '"openssl pkey -in FILE" prints a key in that form.');
    ELSIF c.kind = 'Bearer Token' AND secret !~ '^[!-~]+$' THEN
        PERFORM ces_internal.refuse_credential('secret is not a bearer token', 'A token is printable ASCII, with no blanks or line breaks.');
    ELSIF c.kind = 'HTTP Header' AND secret !~ '^[A-Za-z0-9_.-]+: *[!-~][ -~]*$' THEN
        PERFORM ces_internal.refuse_credential('secret is not an HTTP header', 'Write one line of printable ASCII: "Name: value".');
    ELSIF c.kind = 'HTTP Header' AND secret ~* '^(host|content-(length|type|encoding)|transfer-encoding|connection|expect|upgrade|te):' THEN
        PERFORM ces_internal.refuse_credential('secret is a header that a credential cannot set',
                                               'Those that frame or route a request are set by ces.');
    ELSIF c.kind = 'Query String' AND (secret !~ '^[!-~]+$' OR secret ~ '#|^https?:') THEN
        PERFORM ces_internal.refuse_credential('secret is not the query of an address', 'Give only what follows the "?", as it is written there.');
    ELSIF c.kind = 'Signing Secret' AND (secret !~ '^whsec_[A-Za-z0-9+/]{32,}={0,2}$' OR length(secret) % 4 <> 2) THEN
        PERFORM ces_internal.refuse_credential('secret is not a signing secret', 'Give "whsec_", and then at least 24 bytes in base64.');
    ELSIF c.kind = 'OAuth Client' AND (c.client_id !~ '^[ -~]+$' OR length(c.client_id) > 1000) THEN
        PERFORM ces_internal.refuse_credential('client_id is malformed', 'Give up to 1000 characters of printable ASCII.');
    ELSIF c.tenant_id !~ '^[A-Za-z0-9][A-Za-z0-9.-]{0,254}$' THEN
        PERFORM ces_internal.refuse_credential('tenant_id is malformed', 'Give the directory''s GUID or its domain name.');
    ELSIF c.kind <> 'OAuth Client'
          AND (c.client_id !~* '^([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|/subscriptions/[!-~]+)$' OR length(c.client_id) > 1000) THEN
        PERFORM ces_internal.refuse_credential('client_id is malformed',
                                               'Give the application''s GUID, or a managed identity''s GUID or resource ID.');
    ELSIF NOT c.tls AND coalesce(c.certificate, c.ca_certificate) IS NOT NULL THEN
        PERFORM ces_internal.refuse_credential('a certificate is of no use without TLS',
                                               'Pass tls => 1, or ca_certificate => '''' to remove it.');
    END IF;
END $$;

-- Sets who logs in, and returns the secret as it is to be stored.  We strip pasted quotes and blanks
-- from a secret, unless it is a password, in which they may be meant.  A password that looks like a
-- policy's key is stripped all the same.
CREATE FUNCTION ces_internal.with_identity(INOUT c ces.credential_config, identity text, INOUT secret text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    kind text;
    parsed record;
BEGIN
    IF ces_internal.is_connection_string(identity) OR identity ~* 'SharedAccessSignature\s+s' THEN
        secret := identity;
        identity := NULL;
    END IF;
    identity := nullif(ces_internal.unwrap(identity), '');
    secret := nullif(rtrim(ltrim(secret, E' \t\r\n'), E'\r\n'), '');
    kind := ces_internal.credential_kind(c, identity, secret);
    IF kind IS NULL THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_EMPTY_ARGUMENT, 'identity is NULL or empty',
            'Give a policy''s or a user''s name, or one of Managed Identity, Workload Identity, Client Secret, '
            'OAuth Client, Client Certificate, Bearer Token, HTTP Header, Query String, Signing Secret and Anonymous. '
            'Only a connection string needs none.');
    END IF;

    IF kind IS DISTINCT FROM c.kind THEN
        c.kind := kind;
        c.user_name := CASE kind WHEN 'Password' THEN c.user_name END;
        SELECT INTO c.mechanism, c.tenant_id, c.client_id, c.certificate, c.host, c.hub, c.is_emulator
               NULL, NULL, NULL, NULL, NULL, NULL, false;
        SELECT INTO c.token_url, c.token_url_by_superuser, c.scope, c.extensions NULL, NULL, NULL, NULL;
    END IF;

    IF kind = 'Connection String' AND secret IS NOT NULL THEN
        parsed := ces_internal.with_connection_string(c, secret);
        c := parsed.c;
        secret := parsed.secret;
    ELSIF kind <> 'Mask Secret' AND (kind <> 'Password' OR ces_internal.is_policy_key(ces_internal.unwrap(secret))) THEN
        secret := nullif(ces_internal.unwrap(secret), '');
    END IF;
    IF kind = 'Bearer Token' THEN
        secret := regexp_replace(secret, '^Bearer\s+', '', 'i');
    ELSIF kind = 'Query String' THEN
        secret := nullif(ltrim(secret, '?'), '');
    ELSIF kind = 'Signing Secret' THEN
        -- Receivers' libraries take it without its prefix or its padding, too.
        secret := rtrim(regexp_replace(secret, '^whsec_', ''), '=');
        secret := 'whsec_' || secret || repeat('=', (ARRAY[0, 0, 2, 1])[length(secret) % 4 + 1]);
    ELSIF kind = 'Password' THEN
        c.user_name := coalesce(identity, c.user_name);
    END IF;
END $$;
