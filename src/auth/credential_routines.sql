-- Creates, alters and drops credentials, and decides who may use them.

CREATE FUNCTION ces_internal.credential_name(input text, parameter text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    name text := ces_internal.clean_name(input, parameter);
BEGIN
    -- Messages repeat names, and keys and connection strings have "=".
    IF name ~ '=' OR length(name) > 128 THEN
        PERFORM ces_internal.refuse_credential(format('%s is not the name of a credential', parameter),
            'A name has up to 128 characters and no "=". Give the secret to ces.create_credential(), and use its name here.');
    END IF;
    RETURN name;
END $$;

-- With "missing_ok", the fields are NULL if there is no such credential.
CREATE FUNCTION ces_internal.find_credential(input text, parameter text, missing_ok boolean DEFAULT false)
RETURNS ces.credential_config LANGUAGE plpgsql STABLE AS $$
DECLARE
    wanted text := ces_internal.credential_name(input, parameter);
    result ces.credential_config;
BEGIN
    SELECT * INTO result FROM ces.credential_config WHERE ces_internal.fold(name) = ces_internal.fold(wanted);
    IF NOT FOUND AND NOT missing_ok THEN
        PERFORM ces_internal.fail('undefined_object', CES_ERROR_CREDENTIAL,
                                  format('credential "%s" does not exist', wanted),
                                  'ces.credentials lists the credentials, and ces.create_credential() makes one.');
    END IF;
    RETURN result;
END $$;

-- The server's own identity belongs to superusers, whoever made the credential.  A restored
-- credential has nothing to protect, and belongs to whoever sets it again.
CREATE FUNCTION ces_internal.owns_credential(c ces.credential_config) RETURNS boolean STABLE
RETURN ces_internal.caller_is_superuser()
       OR (c.kind NOT IN ('Managed Identity', 'Workload Identity')
           AND NOT EXISTS (SELECT FROM ces.credential_secret AS s
                           WHERE s.secret_id = c.secret_id AND NOT pg_has_role(ces_internal.caller(), s.owner, 'USAGE')));

CREATE FUNCTION ces_internal.require_credential_owner(c ces.credential_config) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT ces_internal.owns_credential(c) THEN
        PERFORM ces_internal.fail('insufficient_privilege', CES_ERROR_PERMISSION_DENIED,
                                  format('permission denied for credential "%s"', c.name),
            CASE WHEN c.kind LIKE '% Identity'
                 THEN 'Only a superuser may lend the server''s identity, with ces.grant_credential().'
                 ELSE 'Only its owner may change it or grant its use.' END);
    END IF;
END $$;

CREATE FUNCTION ces_internal.require_credential_use(c ces.credential_config, brokers text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- If a group could use a credential that has no secret yet, whoever set the secret later would be
    -- sending it to a broker that they never agreed to.
    IF NOT EXISTS (SELECT FROM ces.credential_secret WHERE secret_id = c.secret_id) THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', CES_ERROR_CREDENTIAL,
                                  format('credential "%s" was copied from another database without its secret', c.name),
                                  'Set it again with ces.alter_credential().');
    ELSIF NOT ces_internal.owns_credential(c) AND NOT EXISTS (
        SELECT FROM ces.credential_grant AS g
        WHERE g.name = c.name AND pg_has_role(ces_internal.caller(), g.grantee, 'USAGE')
          AND g.brokers @> string_to_array(require_credential_use.brokers, ','))
    THEN
        PERFORM ces_internal.fail('insufficient_privilege', CES_ERROR_PERMISSION_DENIED,
                                  format('permission denied to use credential "%s" for %s', c.name, brokers),
                                  'Its owner can allow that with ces.grant_credential().');
    END IF;
END $$;

-- Stores "former", which has only a name if it is new, with these changes.
CREATE FUNCTION ces_internal.save_credential(former ces.credential_config, identity text, secret text, tenant_id text,
                                             client_id text, certificate text, ca_certificate text, mechanism text,
                                             tls boolean, token_url text, scope text, extensions text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    given record := ces_internal.with_identity(former, identity, secret);
    c ces.credential_config := given.c;
    kept ces.credential_secret := (SELECT s FROM ces.credential_secret AS s WHERE s.secret_id = former.secret_id);
    keeps_secret boolean := given.secret IS NULL AND kept.sealed IS NOT NULL AND c.kind = former.kind
                            AND 'secret' = ANY ((ces_internal.credential_parameters(c.kind)).required);
BEGIN
    PERFORM ces_internal.require_credential_owner(c);
    c.tenant_id := ces_internal.changed(tenant_id, c.tenant_id);
    c.client_id := ces_internal.changed(client_id, c.client_id);
    c.certificate := ces_internal.changed(certificate, c.certificate);
    c.ca_certificate := ces_internal.changed(ca_certificate, c.ca_certificate);
    c.mechanism := ces_internal.changed(mechanism, c.mechanism);
    IF c.mechanism IS NOT NULL THEN
        c.mechanism := ces_internal.keyword(c.mechanism, 'mechanism', 'PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512');
    END IF;

    -- The emulator's connection string turns TLS off.  Replacing it with any other turns TLS on
    -- again.
    c.tls := coalesce(tls, CASE WHEN c.is_emulator = former.is_emulator THEN former.tls ELSE NOT c.is_emulator END);
    c := ces_internal.with_oauth(c, token_url, scope, extensions, is_restored => kept.sealed IS NULL);
    PERFORM ces_internal.check_credential_parameters(c, given.secret IS NOT NULL OR keeps_secret);
    PERFORM ces_internal.check_credential_values(c, given.secret);
    PERFORM ces_internal.check_credential_suits(c, g) FROM ces.group_config AS g WHERE g.credential = c.name;
    PERFORM ces_internal.check_credential_suits_registry(c, g) FROM ces.group_config AS g WHERE g.schema_registry_credential = c.name;

    c.secret_id := gen_random_uuid();
    DELETE FROM ces.credential_secret WHERE secret_id = former.secret_id;
    DELETE FROM ces.credential_config WHERE name = c.name;
    INSERT INTO ces.credential_config SELECT c.*;
    INSERT INTO ces.credential_secret
    VALUES (c.secret_id, coalesce(kept.owner, ces_internal.caller()),
            CASE WHEN keeps_secret THEN kept.sealed ELSE ces_internal.seal_secret(coalesce(given.secret, '')) END);
    PERFORM ces_internal.reseal_secrets(), ces_internal.notify_workers();
END $$;

CREATE FUNCTION ces_internal.create_credential(
    credential_name text, identity text DEFAULT NULL, secret text DEFAULT NULL,
    tenant_id text DEFAULT NULL, client_id text DEFAULT NULL, certificate text DEFAULT NULL,
    ca_certificate text DEFAULT NULL, mechanism text DEFAULT NULL, tls ces.flag DEFAULT NULL,
    if_not_exists ces.flag DEFAULT 0, token_url text DEFAULT NULL, scope text DEFAULT NULL, extensions text DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    c ces.credential_config := ces_internal.find_credential(credential_name, 'credential_name', missing_ok => true);
BEGIN
    IF c.name IS NOT NULL AND if_not_exists::boolean THEN
        RAISE NOTICE 'credential "%" already exists, skipping', c.name;
        RETURN 0;
    ELSIF c.name IS NOT NULL THEN
        PERFORM ces_internal.fail('duplicate_object', CES_ERROR_DUPLICATE_NAME,
                                  format('credential "%s" already exists', c.name),
                                  'Use ces.alter_credential() to change it, or pass if_not_exists => 1.');
    END IF;
    PERFORM ces_internal.check_not_published('first enable streaming with') WHERE NOT EXISTS (SELECT FROM ces.feature);
    c.name := ces_internal.credential_name(credential_name, 'credential_name');
    PERFORM ces_internal.save_credential(c, identity, secret, tenant_id, client_id, certificate, ca_certificate,
                                         mechanism, tls::boolean, token_url, scope, extensions);
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.create_credential', 'to_configure',
    'create a credential: how stream groups log in, and how their connections are protected');

CREATE FUNCTION ces_internal.alter_credential(
    credential_name text, identity text DEFAULT NULL, secret text DEFAULT NULL,
    tenant_id text DEFAULT NULL, client_id text DEFAULT NULL, certificate text DEFAULT NULL,
    ca_certificate text DEFAULT NULL, mechanism text DEFAULT NULL, tls ces.flag DEFAULT NULL,
    token_url text DEFAULT NULL, scope text DEFAULT NULL, extensions text DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    c ces.credential_config := ces_internal.find_credential(credential_name, 'credential_name');
BEGIN
    PERFORM ces_internal.require_credential_owner(c);
    PERFORM ces_internal.save_credential(c, identity, secret, tenant_id, client_id, certificate, ca_certificate,
                                         mechanism, tls::boolean, token_url, scope, extensions);
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.alter_credential', 'to_configure',
    'change a credential; running stream groups take it up and keep their backlog');

CREATE FUNCTION ces_internal.drop_credential(credential_name text, if_exists ces.flag DEFAULT 0)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    c ces.credential_config := ces_internal.find_credential(credential_name, 'credential_name', if_exists::boolean IS TRUE);
    first_user text := (SELECT min(name) FROM ces.group_config WHERE c.name IN (credential, schema_registry_credential));
BEGIN
    IF c.name IS NULL THEN
        RAISE NOTICE 'credential "%" does not exist, skipping', credential_name;
        RETURN 0;
    END IF;
    PERFORM ces_internal.require_credential_owner(c);
    IF first_user IS NOT NULL THEN
        PERFORM ces_internal.fail('dependent_objects_still_exist', CES_ERROR_CREDENTIAL_IN_USE,
                                  format('cannot drop credential "%s" because stream group "%s" uses it', c.name, first_user),
                                  'Drop the group, or give it another credential with ces.alter_stream_group().');
    END IF;
    DELETE FROM ces.credential_grant WHERE name = c.name;
    DELETE FROM ces.credential_secret WHERE secret_id = c.secret_id;
    DELETE FROM ces.credential_config WHERE name = c.name;
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.drop_credential', 'to_configure',
    'drop a credential that no stream group uses');

CREATE FUNCTION ces_internal.require_role(role_name text) RETURNS oid
LANGUAGE plpgsql STABLE AS $$
DECLARE
    wanted text := ces_internal.clean_name(role_name, 'role_name');
    spelling text := ces_internal.choose(wanted, ARRAY(SELECT rolname::text FROM pg_roles), 'role');
BEGIN
    IF spelling IS NULL THEN
        PERFORM ces_internal.fail('undefined_object', CES_ERROR_NOT_FOUND, format('role "%s" does not exist', wanted),
                                  'pg_roles lists the roles.');
    END IF;
    RETURN quote_ident(spelling)::regrole;
END $$;

-- Whoever chooses the broker can learn the secret, so a grant names the brokers.
CREATE FUNCTION ces_internal.grant_credential(credential_name text, role_name text, brokers text)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    c ces.credential_config := ces_internal.find_credential(credential_name, 'credential_name');
    addresses text[] := ces_internal.parse_brokers(ces_internal.unwrap(brokers), 'brokers', NULL);
BEGIN
    PERFORM ces_internal.require_credential_owner(c);
    INSERT INTO ces.credential_grant AS g VALUES (c.name, ces_internal.require_role(role_name), addresses)
    ON CONFLICT (name, grantee) DO UPDATE SET brokers = ARRAY(SELECT DISTINCT unnest(g.brokers || addresses) ORDER BY 1);
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.grant_credential', 'to_configure',
    'let a role use a credential for these brokers, each written host:port');

CREATE FUNCTION ces_internal.revoke_credential(credential_name text, role_name text)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    c ces.credential_config := ces_internal.find_credential(credential_name, 'credential_name');
    role_id oid := ces_internal.require_role(role_name);
BEGIN
    PERFORM ces_internal.require_credential_owner(c);
    DELETE FROM ces.credential_grant WHERE name = c.name AND grantee = role_id;
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.revoke_credential', 'to_configure',
    'take back a grant; stream groups that already use the credential keep it');
