-- The settings of an OAuth Client credential.

-- Turns "name=value, ..." into an array: a name, its value, the next name...  RFC 7628 says what both may be.
CREATE FUNCTION ces_internal.parse_extensions(input text) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    item text;
    pair text[];
    names text[];
    result text[];
BEGIN
    FOR item IN SELECT i FROM regexp_split_to_table(input, '[,;\n]') AS i WHERE i ~ '\S' LOOP
        pair := regexp_match(item, '^\s*(?:extension_)?([A-Za-z]+)\s*=(.*)$');
        pair[2] := ces_internal.unwrap(pair[2]);
        IF (pair[2] ~ '^[ -~]+$') IS NOT TRUE OR pair[1] = ANY (names || 'auth'::text) OR length(input) > 1000 THEN
            PERFORM ces_internal.refuse_credential('extensions is malformed',
                'Write name=value, and separate extensions with commas. A name is letters alone, is given once, and is not "auth".');
        END IF;
        names := names || pair[1];
        result := result || pair;
    END LOOP;
    RETURN result;
END $$;

-- NULL keeps a setting, and an empty string clears it.  Whoever sets a restored credential again answers for its address.
CREATE FUNCTION ces_internal.with_oauth(c ces.credential_config, token_url text, scope text, extensions text, is_restored boolean)
RETURNS ces.credential_config LANGUAGE plpgsql STABLE AS $$
DECLARE
    parsed record;
BEGIN
    c.token_url := ces_internal.changed(token_url, c.token_url);
    c.scope := regexp_replace(ces_internal.changed(scope, c.scope), '\s+', ' ', 'g');
    IF extensions IS NOT NULL THEN
        c.extensions := ces_internal.parse_extensions(extensions);
    END IF;
    IF c.kind <> 'OAuth Client' OR c.token_url IS NULL THEN
        RETURN c;
    END IF;

    parsed := ces_internal.parse_url(c.token_url, 'token_url', 1000);
    c.token_url := parsed.url;
    IF token_url IS NOT NULL OR is_restored THEN
        PERFORM ces_internal.require_allowed(parsed.host_and_port, 'a token service');
        c.token_url_by_superuser := ces_internal.caller_is_superuser();
    END IF;
    PERFORM ces_internal.check_url_has_tls(c, c.token_url, 'its token_url');
    IF c.scope !~ '^[ -~]+$' OR length(c.scope) > 1000 THEN
        PERFORM ces_internal.refuse_credential('scope is malformed', 'Give up to 1000 characters of ASCII, with blanks between scopes.');
    END IF;
    RETURN c;
END $$;
