-- What ces.check_setup() finds of the tracked tables' replica identities.

-- No one statement mends this: a table must be added again with all of its settings.
CREATE FUNCTION ces_internal.check_identities() RETURNS SETOF ces_internal.finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    busy oid[] := ARRAY(SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL);
BEGIN
    RETURN QUERY
    SELECT 'replica identity', 'warning',
           format('Under REPLICA IDENTITY FULL, %s. If nothing needs the old values, replica_identity => ''key'' avoids that.',
                  ces_internal.identity_cost_text(t.relid, bytes)),
           NULL, NULL
    FROM ces.tracked_relation AS t, ces_internal.full_identity_cost(t.relid, busy) AS bytes
    WHERE bytes IS NOT NULL ORDER BY bytes DESC, t.relid;
END $$;
