-- What a stream worker does when it cannot repair rows by their keys; see repair.c.

-- Returns false if a session's lock was in the way.  A worker must not wait for one.  Nor may it write
-- ces.group_member, whose readers would miss that, so the table does not become mirrored.
CREATE FUNCTION ces_internal.repair_by_snapshot(group_id uuid, relid oid, first_commit pg_lsn) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '1ms' AS $$
DECLARE
    g ces.group_config;
BEGIN
    SELECT c.* INTO g FROM ces.group_config AS c JOIN ces.group_member AS m USING (group_id)
    WHERE c.group_id = repair_by_snapshot.group_id AND m.relid = repair_by_snapshot.relid FOR UPDATE OF m NOWAIT;
    IF FOUND THEN
        PERFORM ces_internal.start_snapshot(g, relid::regclass, mirrors => false);

        -- Whoever waits for the delivery of those events must wait for this too.
        UPDATE ces.snapshot_request AS r SET requested_lsn = first_commit
        WHERE (r.group_id, r.relid) = (g.group_id, repair_by_snapshot.relid);
        RAISE LOG 'stream group "%" takes a snapshot of table %', g.name, relid::regclass
            USING DETAIL = 'Events lacked large values, and their rows could not be sent again one by one.';
    END IF;
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;
