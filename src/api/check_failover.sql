-- What ces.check_setup() finds of the chances of keeping the slots through a failover.

CREATE FUNCTION ces_internal.can_synchronize_slots() RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM pg_settings WHERE name = 'sync_replication_slots');

CREATE FUNCTION ces_internal.failover_warning(advice text) RETURNS ces_internal.finding IMMUTABLE
RETURN ('failover', 'warning', 'After a failover ces would stop, with a gap. ' || advice, NULL, NULL)::ces_internal.finding;

CREATE FUNCTION ces_internal.check_primary() RETURNS SETOF ces_internal.finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    standbys bigint;
    standby_slots text;
BEGIN
    SELECT count(*), string_agg(s.slot_name, ', ' ORDER BY s.slot_name) FILTER (WHERE NOT s.temporary)
    INTO standbys, standby_slots
    FROM pg_stat_replication AS r LEFT JOIN pg_replication_slots AS s ON s.active_pid = r.pid
    WHERE r.replay_lsn IS NOT NULL AND s.slot_type IS DISTINCT FROM 'logical';

    IF standbys = 0 THEN
        RETURN NEXT ces_internal.passed('failover', 'No standby is connected.');
    ELSIF NOT ces_internal.can_synchronize_slots() THEN
        RETURN NEXT ces_internal.failover_warning(
            'Before version 17, PostgreSQL does not copy slots to standbys. If a tool such as Patroni does so,'
            ' ces.check_setup() on the standby confirms it.');
    ELSIF standby_slots IS NULL THEN
        RETURN NEXT ces_internal.failover_warning('No standby uses a replication slot: set primary_slot_name on it.');
    ELSE
        RETURN NEXT ces_internal.passed('failover', 'A standby can synchronize slots; run ces.check_setup() there too.');
        RETURN QUERY SELECT * FROM ces_internal.check_setting(
            'synchronized_standby_slots',
            current_setting('synchronized_standby_slots') <> '' OR current_setting('synchronous_standby_names') <> '', 'warning',
            'ces may send changes that a promoted standby lacks. Once it is set, ces waits for those standbys.',
            quote_literal(standby_slots));
    END IF;
END $$;

CREATE FUNCTION ces_internal.check_standby() RETURNS SETOF ces_internal.finding
LANGUAGE plpgsql STABLE AS $$
DECLARE
    lacking text := (SELECT string_agg(ces_internal.slot_name(f.name), ' and ' ORDER BY f.name) FROM ces.feature AS f
                     WHERE NOT EXISTS (SELECT FROM pg_replication_slots AS s
                                       WHERE s.slot_name = ces_internal.slot_name(f.name)
                                         AND NOT s.temporary AND s.wal_status IS DISTINCT FROM 'lost'));
BEGIN
    IF lacking IS NULL THEN
        RETURN NEXT ces_internal.passed('failover', 'This standby has every slot that ces uses in this database.');
    ELSE
        RETURN NEXT ces_internal.failover_warning(
            format('This standby lacks %s. ', lacking) ||
            CASE WHEN ces_internal.can_synchronize_slots()
                 THEN 'Besides the settings below, it needs primary_slot_name, and dbname in primary_conninfo.'
                 ELSE 'Before version 17, a tool such as Patroni must copy slots.'
            END);
    END IF;

    -- Before version 17 the view has no such column.
    RETURN QUERY
    SELECT 'failover', 'warning',
           format('Slot %s is left from when this server was the primary, and keeps all slots from being synchronized.', s.slot_name),
           format('SELECT pg_drop_replication_slot(%L)', s.slot_name), 'at once'
    FROM ces.feature AS f JOIN pg_replication_slots AS s ON s.slot_name = ces_internal.slot_name(f.name)
    WHERE current_setting('sync_replication_slots', true) = 'on' AND to_jsonb(s)->'synced' = 'false' ORDER BY s.slot_name;

    RETURN QUERY SELECT * FROM ces_internal.check_setting(
        'hot_standby_feedback', current_setting('hot_standby_feedback') = 'on', 'warning',
        'The primary may remove catalog rows that this standby''s copies of the slots need.', 'on');
    RETURN QUERY SELECT * FROM ces_internal.check_setting(
        'sync_replication_slots', current_setting('sync_replication_slots', true) = 'on', 'warning',
        'This standby does not keep its copies of the slots up to date.', 'on');
END $$;
