-- What a stream group may ask of a table that keeps its own replica identity.

CREATE FUNCTION ces_internal.chosen_identity(replica_identity text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    choice text := lower(btrim(coalesce(replica_identity, 'full'), E' \t\r\n'));
BEGIN
    IF choice NOT IN ('full', 'key') THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL, format('unrecognized replica_identity "%s"', replica_identity),
                                  'The choices are ''full'' and ''key''.');
    END IF;
    RETURN choice;
END $$;

-- The member's other settings must be in place.
CREATE FUNCTION ces_internal.with_identity(m ces.group_member, replica_identity text) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
BEGIN
    m.replica_identity := ces_internal.chosen_identity(replica_identity);
    IF m.replica_identity = 'key' AND (m.include_old_values OR NOT m.include_all_columns) THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL,
                                  format('cannot send %s with replica_identity => ''key''',
                                         CASE WHEN m.include_old_values THEN 'old values' ELSE 'only the changed columns' END),
                                  'The log then has nothing of the old row but its key. Leave out include_old_values and include_all_columns.');
    END IF;
    RETURN m;
END $$;
