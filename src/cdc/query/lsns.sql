-- LSNs, times and masks.

CREATE FUNCTION sys.fn_cdc_increment_lsn(lsn_value bytea) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'ces_sql_increment_lsn';
COMMENT ON FUNCTION sys.fn_cdc_increment_lsn IS 'the next LSN';

CREATE FUNCTION sys.fn_cdc_decrement_lsn(lsn_value bytea) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'ces_sql_decrement_lsn';
COMMENT ON FUNCTION sys.fn_cdc_decrement_lsn IS 'the previous LSN';

-- Returns an LSN above that of every commit so far, and below that of every commit to come.
CREATE FUNCTION ces_internal.cdc_present_lsn() RETURNS bytea STABLE
RETURN ces_internal.full_lsn('cdc', ces_internal.wal_end() - 1);

CREATE FUNCTION ces_internal.cdc_latest() RETURNS cdc.lsn_time_mapping
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT m FROM cdc.lsn_time_mapping AS m ORDER BY m.start_lsn DESC LIMIT 1);
END $$;

CREATE FUNCTION ces_internal.fn_cdc_get_max_lsn() RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.require_cdc(CES_ERROR_INVALID_OBJECT_NAME);
    RETURN (ces_internal.cdc_latest()).start_lsn;
END $$;
CALL ces_internal.publish('sys.fn_cdc_get_max_lsn', 'by_anyone',
    'how far capture has got: all changes up to this LSN are in the change tables');

CREATE FUNCTION ces_internal.fn_cdc_get_min_lsn(capture_instance text) RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
DECLARE
    i ces.capture_instance := ces_internal.find_instance(capture_instance);
BEGIN
    RETURN CASE WHEN ces_internal.may_read(i) THEN ces_internal.whole_from(i) ELSE ces_internal.zero_lsn() END;
END $$;
CALL ces_internal.publish('sys.fn_cdc_get_min_lsn', 'by_anyone',
    'the lowest LSN from which a capture instance can be read up to now; zeroes if it is unknown or forbidden');

-- Consumers call this for every row, so it is spared the work of a published routine.
CREATE FUNCTION sys.fn_cdc_map_lsn_to_time(lsn_value bytea) RETURNS timestamptz
STABLE STRICT PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN coalesce((SELECT m.tran_end_time FROM cdc.lsn_time_mapping AS m WHERE m.start_lsn = lsn_value),
                (SELECT min(i.create_date) FROM ces.capture_instance AS i WHERE i.enable_lsn = lsn_value),
                (SELECT min(g.recorded_at) FROM ces.gap AS g
                 WHERE g.feature = 'cdc' AND sys.fn_cdc_increment_lsn(g.to_lsn) = lsn_value));
COMMENT ON FUNCTION sys.fn_cdc_map_lsn_to_time IS 'the time of the commit with this LSN';

CREATE FUNCTION ces_internal.fn_cdc_map_time_to_lsn(relational_operator text, tracking_time timestamptz) RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
DECLARE
    operator text := ces_internal.keyword(relational_operator, 'relational_operator',
                                          'largest less than', 'largest less than or equal',
                                          'smallest greater than', 'smallest greater than or equal');
    margin interval := CASE WHEN operator LIKE '%equal' THEN '0' ELSE '1 microsecond' END;
BEGIN
    IF operator LIKE 'largest%' THEN
        RETURN (SELECT start_lsn FROM cdc.lsn_time_mapping WHERE tran_end_time <= tracking_time - margin
                ORDER BY tran_end_time DESC LIMIT 1);
    END IF;
    RETURN (SELECT start_lsn FROM cdc.lsn_time_mapping WHERE tran_end_time >= tracking_time + margin
            ORDER BY tran_end_time LIMIT 1);
END $$;
CALL ces_internal.publish('sys.fn_cdc_map_time_to_lsn', 'by_anyone',
    'the LSN of the commit nearest to a time, on the side that the operator names');

CREATE FUNCTION sys.fn_cdc_is_bit_set("position" integer, update_mask bytea) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'ces_sql_is_bit_set';
COMMENT ON FUNCTION sys.fn_cdc_is_bit_set IS '1 if the mask has the bit of the captured column with this ordinal, else 0';

CREATE FUNCTION ces_internal.fn_cdc_get_column_ordinal(capture_instance text, column_name text) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
DECLARE
    i ces.capture_instance := ces_internal.find_instance(capture_instance);
BEGIN
    RETURN CASE WHEN ces_internal.may_read(i)
                THEN (ces_internal.find_captured_column(i.name, (ces_internal.split_names(column_name, ''))[1])).ordinal END;
END $$;
CALL ces_internal.publish('sys.fn_cdc_get_column_ordinal', 'by_anyone_remembered',
    'a column''s position among those that an instance captures, from 1');

CREATE FUNCTION sys.fn_cdc_has_column_changed(capture_instance text, column_name text, update_mask bytea)
RETURNS integer STABLE
RETURN sys.fn_cdc_is_bit_set(sys.fn_cdc_get_column_ordinal(capture_instance, column_name), update_mask);
COMMENT ON FUNCTION sys.fn_cdc_has_column_changed IS '1 if the mask has the bit of this column, else 0';

CREATE FUNCTION ces_internal.smaller_lsn(bytea, bytea) RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE RETURN least($1, $2);
CREATE FUNCTION ces_internal.larger_lsn(bytea, bytea) RETURNS bytea IMMUTABLE STRICT PARALLEL SAFE RETURN greatest($1, $2);

-- See catalog/aggregates.c.  An earlier library lacks this function, but has lent them already.
CREATE FUNCTION ces_internal.lend_lsn_aggregates() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'ces_sql_lend_aggregates';
DO $$
BEGIN
    PERFORM ces_internal.lend_lsn_aggregates();
EXCEPTION WHEN undefined_function THEN
    NULL;
END $$;
