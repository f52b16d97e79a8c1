-- What a capture instance lacks, and so which of its ranges are whole.

-- The commits, both ends included, whose changes an instance may lack.  A gap for lost WAL names no
-- table, and starts after its from_lsn.  A partition switch that the user has allowed does not count.
CREATE VIEW ces_internal.capture_gap AS
SELECT i.name AS instance, g.reason, g.to_lsn,
       CASE WHEN g.object_name IS NULL THEN sys.fn_cdc_increment_lsn(g.from_lsn) ELSE g.from_lsn END AS from_lsn
FROM ces.gap AS g JOIN ces.capture_instance AS i ON (g.object_name IS NULL OR g.name = i.name) AND g.to_lsn > i.enable_lsn
WHERE g.feature = 'cdc' AND NOT (i.partition_switch AND g.reason ~ '^a statement was allowed to (attach|detach|drop) partition ');

-- Returns the lowest LSN from which the instance is whole, up to "to_lsn" or else up to now.
CREATE FUNCTION ces_internal.whole_from(i ces.capture_instance, to_lsn bytea DEFAULT NULL) RETURNS bytea
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN greatest(i.start_lsn, (SELECT lsn FROM ces.capture_bound WHERE change_table = i.change_table AND NOT is_end),
                    (SELECT sys.fn_cdc_increment_lsn(g.to_lsn) FROM ces_internal.capture_gap AS g
                     WHERE g.instance = i.name AND (g.to_lsn < whole_from.to_lsn) IS NOT FALSE ORDER BY g.to_lsn DESC LIMIT 1));
END $$;

-- Capture calls this for changes that it could not store.
CREATE FUNCTION ces_internal.cdc_record_loss(target regclass, reason text, from_lsn bytea, to_lsn bytea,
                                             is_lasting boolean) RETURNS void
BEGIN ATOMIC
    SELECT ces_internal.record_loss('cdc', i.name, format('%I.%I', i.source_schema, i.source_table), reason, is_lasting,
                                    from_lsn, to_lsn, since => i.enable_lsn)
    FROM ces.capture_instance AS i WHERE i.change_table = target;
END;

-- A statement records its gap where the log stands, but consumers can read past that before it
-- commits.  So capture moves the gap to the commit, unless its instance has since been replaced.
CREATE FUNCTION ces_internal.cdc_move_gap(id text, from_lsn bytea, to_lsn bytea) RETURNS void
BEGIN ATOMIC
    UPDATE ces.gap SET from_lsn = cdc_move_gap.from_lsn, to_lsn = cdc_move_gap.to_lsn
    WHERE gap_id = (SELECT g.gap_id FROM ces.gap AS g JOIN ces.capture_instance AS i ON i.name = g.name AND i.enable_lsn < g.to_lsn
                    WHERE g.gap_id = id::uuid FOR UPDATE OF g SKIP LOCKED);
END;

-- Capture calls this when it reaches a hand-over, or the drop of a source.
CREATE FUNCTION ces_internal.cdc_record_bound(target regclass, is_end boolean, lsn bytea) RETURNS void
BEGIN ATOMIC
    INSERT INTO ces.capture_bound AS b SELECT change_table, is_end, lsn FROM ces.capture_instance WHERE change_table = target
    ON CONFLICT (change_table, is_end) DO UPDATE SET lsn = least(b.lsn, excluded.lsn);
END;

-- Capture calls this as it starts, for the drops that are not in its part of the log.
CREATE FUNCTION ces_internal.cdc_end_orphans() RETURNS void
BEGIN ATOMIC
    SELECT ces_internal.cdc_record_bound(i.change_table, true, ces_internal.cdc_present_lsn()) FROM ces.capture_instance AS i
    WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = i.source)
      AND NOT EXISTS (SELECT FROM ces.capture_bound AS b WHERE b.change_table = i.change_table AND b.is_end);
END;
