-- Reads column_masks, and holds on to the masked columns while their table changes.
--
-- A member has a list of entries, each a name, a mask and a column number.  As with an exclusion, an
-- entry masks the column that has its name, and the column that has its number.  The number is 0 in
-- the entry for a name that a masked column used to have.  event/mask.c applies the same rules to the
-- rows.
--
-- A mask is stored as null, redact:N, truncate:N, hash, hash:SECRET or digest:ALGORITHM:SECRET.

CREATE FUNCTION ces_internal.mask_entries(m ces.group_member) RETURNS TABLE (name text, mask text, number smallint) IMMUTABLE
BEGIN ATOMIC
    SELECT * FROM unnest((m).masked_columns, (m).masks, (m).mask_numbers);
END;

-- Returns a column's mask, or NULL.  Where two disagree, either may show what the other hides.
CREATE FUNCTION ces_internal.mask_of(m ces.group_member, column_name text, column_number integer DEFAULT NULL)
RETURNS text LANGUAGE plpgsql IMMUTABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT CASE WHEN count(DISTINCT mask) > 1 THEN 'null' ELSE min(mask) END
            FROM ces_internal.mask_entries(m) WHERE name = column_name OR number = column_number);
END $$;

-- Returns whether different values stay different, as those of a key must.
CREATE FUNCTION ces_internal.keeps_values_apart(mask text) RETURNS boolean IMMUTABLE
RETURN mask IS NULL OR split_part(mask, ':', 1) = 'hash';

-- Returns the name of the credential that a mask hashes with, '' for the database's own secret, or NULL.
CREATE FUNCTION ces_internal.mask_secret_name(mask text) RETURNS text IMMUTABLE
RETURN substring(mask FROM '^(?:hash:?|digest:[^:]*:)(.*)$');

-- Returns the masks as column_masks takes them.
CREATE FUNCTION ces_internal.masks_text(masked_columns text[], masks text[], mask_numbers smallint[]) RETURNS text IMMUTABLE STRICT
RETURN (SELECT string_agg(quote_ident(e.name) || '=' || left(e.mask, length(e.mask) - length(secret))
                          || CASE WHEN secret = '' THEN '' ELSE quote_ident(secret) END, ', ' ORDER BY e.number)
        FROM unnest(masked_columns, masks, mask_numbers) AS e (name, mask, number),
             coalesce(ces_internal.mask_secret_name(e.mask), '') AS secret
        WHERE e.number > 0);

CREATE FUNCTION ces_internal.refuse_masks(message text) RETURNS void STABLE
RETURN ces_internal.fail('invalid_parameter_value', NULL, message,
                         'Write column=mask, with commas between. The masks are hash, hash:CREDENTIAL, null, redact:N, '
                         'truncate:N and digest:ALGORITHM:CREDENTIAL.');

-- Whoever can hash values of their choice can guess others, so a secret serves only its owner.  The
-- errors do not repeat the name, which may be the secret itself.
CREATE FUNCTION ces_internal.mask_credential(input text) RETURNS ces.credential_config
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c ces.credential_config := ces_internal.find_credential(input, 'a mask''s secret', missing_ok => true);
BEGIN
    IF c.kind IS DISTINCT FROM 'Mask Secret' THEN
        PERFORM ces_internal.fail('undefined_object', CES_ERROR_CREDENTIAL,
                                  'a mask names no credential of kind Mask Secret',
                                  'Give the secret to ces.create_credential(name, ''Mask Secret'', secret), and use its name in column_masks.');
    END IF;
    PERFORM ces_internal.require_credential_owner(c), ces_internal.require_credential_use(c, '');
    RETURN c;
END $$;

-- Returns a mask as it is stored.
CREATE FUNCTION ces_internal.checked_mask(column_name text, input text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text[] := ces_internal.split_names(input, ':');
    kind text := lower(parts[1] COLLATE "C");
    algorithm text := regexp_replace(upper(parts[2] COLLATE "C"), '^SHA(?=\d)', 'SHA-');
BEGIN
    IF kind IN ('hash', 'null') AND cardinality(parts) = 1 THEN
        RETURN kind;
    ELSIF kind IN ('redact', 'truncate') AND cardinality(parts) = 2 AND parts[2] ~ '^[0-9]{1,8}$' THEN
        IF kind = 'redact' AND parts[2]::integer > 1000 THEN
            PERFORM ces_internal.refuse_masks(format('cannot redact column "%s" with more than 1000 asterisks', column_name));
        END IF;
        RETURN kind || ':' || parts[2]::integer;
    ELSIF kind = 'hash' AND cardinality(parts) = 2 THEN
        RETURN 'hash:' || (ces_internal.mask_credential(quote_ident(parts[2]))).name;
    ELSIF kind = 'digest' AND cardinality(parts) = 3 THEN
        IF algorithm NOT IN ('MD5', 'SHA-1', 'SHA-224', 'SHA-256', 'SHA-384', 'SHA-512', 'SHA3-256', 'SHA3-384', 'SHA3-512') THEN
            PERFORM ces_internal.fail('invalid_parameter_value', NULL, format('the digest of column "%s" has an unknown algorithm', column_name),
                                      'The algorithms are MD5, SHA-1, SHA-224, SHA-256, SHA-384, SHA-512, SHA3-256, SHA3-384 and SHA3-512.');
        END IF;
        RETURN format('digest:%s:%s', algorithm, (ces_internal.mask_credential(quote_ident(parts[3]))).name);
    END IF;
    PERFORM ces_internal.refuse_masks(format('the mask of column "%s" is not valid', column_name));
END $$;

-- Gives the member a sealed copy of each secret that it lacks, or that another database sealed.  With
-- a copy of its own, a table's hashes do not change when the credential does.  The database's own secret
-- needs no copy, so an empty one is sealed only to show where it was made.
CREATE FUNCTION ces_internal.with_mask_secrets(m ces.group_member) RETURNS ces.group_member
LANGUAGE plpgsql AS $$
DECLARE
    kept jsonb := jsonb_object(m.mask_secrets);
    secret_name text;
    sealed bytea;
BEGIN
    m.mask_secrets := NULL;
    FOR secret_name IN SELECT DISTINCT n FROM unnest(m.masks) AS mask, ces_internal.mask_secret_name(mask) AS n
                       WHERE n IS NOT NULL ORDER BY n LOOP
        sealed := ces_internal.reseal_secret(decode(kept->>secret_name, 'hex'));
        IF sealed IS NULL AND secret_name <> '' THEN
            SELECT s.sealed INTO STRICT sealed
            FROM ces_internal.mask_credential(quote_ident(secret_name)) AS c JOIN ces.credential_secret AS s USING (secret_id);
        ELSIF sealed IS NULL THEN
            IF kept ? secret_name THEN
                RAISE WARNING 'the hashes of table % differ from those of the database that this one was copied from', m.relid
                    USING DETAIL = 'A dump does not have the database''s secret.',
                          HINT = 'Load the table''s consumers anew. The mask hash:CREDENTIAL outlasts a dump.';
            END IF;
            sealed := ces_internal.seal_secret('');
        END IF;
        m.mask_secrets := m.mask_secrets || ARRAY[secret_name, encode(sealed, 'hex')];
    END LOOP;
    RETURN m;
END $$;

-- Gives each masked column an entry with its present name and number.  A column that is generated from
-- a masked one, and has no mask of its own, is sent as NULL.
CREATE FUNCTION ces_internal.with_current_masks(m ces.group_member) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF m.masks IS NULL THEN
        RETURN m;
    END IF;
    WITH present AS (
        SELECT a.attname::text COLLATE "default" AS name, a.attnum AS number,
               coalesce(ces_internal.mask_of(m, a.attname, a.attnum),
                        (SELECT 'null' FROM ces_internal.generation_sources(a) AS source
                         WHERE ces_internal.mask_of(m, source.attname, source.attnum) IS NOT NULL LIMIT 1)) AS mask
        FROM pg_attribute AS a WHERE a.attrelid = m.relid AND a.attnum > 0 AND NOT a.attisdropped)
    SELECT array_agg(name ORDER BY name), array_agg(mask ORDER BY name), array_agg(number ORDER BY name)
    INTO m.masked_columns, m.masks, m.mask_numbers
    FROM (SELECT * FROM present WHERE mask IS NOT NULL
          UNION
          SELECT name, 0::smallint, ces_internal.mask_of(m, name) FROM ces_internal.mask_entries(m)
          WHERE name NOT IN (SELECT name FROM present)) AS entries;
    RETURN m;
END $$;

-- Returns the member as it should be after a statement.  With the guards off, the names alone are
-- followed; see following_columns().
CREATE FUNCTION ces_internal.following_masks(m ces.group_member, ddl ces_internal.ddl) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
DECLARE
    change jsonb;
    place integer;
BEGIN
    IF ddl.is_guarded THEN
        RETURN ces_internal.with_current_masks(m);
    END IF;
    FOR change IN SELECT c FROM unnest(ddl.changes) AS c WHERE c->>'operation' IN ('RENAME_COLUMN', 'DROP_COLUMN') LOOP
        FOREACH place IN ARRAY coalesce(array_positions(m.masked_columns, change->>'column'), '{}') LOOP
            IF change ? 'new_column' THEN
                m.masked_columns := m.masked_columns || (change->>'new_column');
                m.masks := m.masks || m.masks[place];
                m.mask_numbers := m.mask_numbers || m.mask_numbers[place];
            END IF;
            m.mask_numbers[place] := 0;
        END LOOP;
    END LOOP;
    RETURN m;
END $$;

-- Returns the type that a masked column is sent as; see keeps_type() in event/mask.c.
CREATE FUNCTION ces_internal.masked_type(type text, mask text) RETURNS text IMMUTABLE STRICT
RETURN CASE WHEN mask = 'null' OR mask LIKE 'truncate:%' AND type ~ '^(bytea|character( varying)?(\(\d+\))?)$' THEN type ELSE 'text' END;

-- Returns a change to a column as it looks through the column's mask.  What a mask makes of a value depends
-- on the value's very text, or else on nothing.
CREATE FUNCTION ces_internal.masked_change(relid regclass, change jsonb, former_mask text, mask text) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    kind text := split_part(mask, ':', 1);
    changes_values boolean;
BEGIN
    IF mask IS NULL THEN
        RETURN change;
    ELSIF change->>'operation' = 'RENAME_COLUMN' AND mask IS DISTINCT FROM former_mask THEN
        changes_values := ces_internal.has_rows(relid);
    ELSIF change->>'operation' = 'ALTER_COLUMN_TYPE' THEN
        changes_values := kind NOT IN ('null', 'redact') AND change->>'respells' IS NOT DISTINCT FROM 'text';
        change := CASE WHEN changes_values THEN change ELSE change - 'respells' END;
    END IF;
    RETURN change || jsonb_strip_nulls(jsonb_build_object(
        'mask', kind, 'changes_values', changes_values, 'type', ces_internal.masked_type(change->>'type', mask),
        'new_type', ces_internal.masked_type(change->>'new_type', mask)));
END $$;

-- Numbers the entries by their names, in a new member or a restored one.
CREATE FUNCTION ces_internal.with_mask_numbers(m ces.group_member) RETURNS ces.group_member
LANGUAGE plpgsql AS $$
BEGIN
    m.mask_numbers := NULL;
    RETURN ces_internal.with_mask_secrets(ces_internal.with_current_masks(m));
END $$;

-- Splits column_masks into its columns and masks, each as it was typed.
CREATE FUNCTION ces_internal.mask_pairs(column_masks text) RETURNS TABLE (column_name text, mask text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A quoted name may have any character.
    piece CONSTANT text := '(?:"[^"]*"|\[(?:[^]]|\]\])*\]|[^]["=,])+';
    list text := regexp_replace(column_masks, '^\s*[Nn]?''(.*)''\s*$', '\1');
BEGIN
    IF list !~ format('^%1$s=%1$s(,%1$s=%1$s)*$', piece) THEN
        PERFORM ces_internal.refuse_masks('column_masks is empty or malformed');
    END IF;
    RETURN QUERY SELECT item[1], item[2] FROM regexp_matches(list, format('(%1$s)=(%1$s)', piece), 'g') AS item;
END $$;

CREATE FUNCTION ces_internal.with_masks(m ces.group_member, column_masks text) RETURNS ces.group_member
LANGUAGE plpgsql AS $$
DECLARE
    item record;
    column_name text;
BEGIN
    IF column_masks IS NULL THEN
        RETURN m;
    END IF;

    FOR item IN SELECT * FROM ces_internal.mask_pairs(column_masks) LOOP
        column_name := (ces_internal.listed_columns(m.relid, item.column_name, 'column_masks'))[1];
        IF column_name = ANY (m.masked_columns) THEN
            PERFORM ces_internal.refuse_masks(format('column "%s" has more than one mask', column_name));
        END IF;
        m.masked_columns := m.masked_columns || column_name;
        m.masks := m.masks || ces_internal.checked_mask(column_name, item.mask);
    END LOOP;
    RETURN ces_internal.with_mask_numbers(m);
END $$;
