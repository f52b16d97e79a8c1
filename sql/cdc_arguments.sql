-- What the routines of change data capture accept, and how they refuse the rest.
SET client_min_messages = warning;
\pset format unaligned
\pset tuples_only on
CREATE FUNCTION pg_temp.try(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    EXECUTE 'SELECT * FROM sys.' || call;
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN concat_ws(' ', SQLSTATE, substring(detail FROM '\d+'), SQLERRM);
END $$;

CREATE TABLE t (id integer PRIMARY KEY, code text NOT NULL, "Odd]""Name" text, maybe integer UNIQUE);
CREATE UNIQUE INDEX by_code ON t (code) INCLUDE (maybe);
CREATE INDEX plain ON t (id);
CREATE UNIQUE INDEX partial ON t (id) WHERE id > 0;
CREATE TABLE keyless (v integer, __$operation integer);
CREATE TABLE deferred (id integer PRIMARY KEY DEFERRABLE);
CREATE TABLE columnless ();
CREATE VIEW v AS TABLE t;

SELECT pg_temp.try(call) FROM (VALUES
    ($$sp_cdc_enable_table('public', 't', NULL)$$), ($$fn_cdc_get_max_lsn()$$), ($$sp_cdc_scan()$$),
    ($$sp_cdc_help_jobs()$$), ($$sp_cdc_cleanup_change_table('x', NULL)$$), ($$sp_cdc_disable_db()$$)) AS v (call);
SELECT sys.sp_cdc_enable_db();
SELECT sys.sp_cdc_enable_db(), sys.fn_cdc_get_max_lsn();

SELECT pg_temp.try('sp_cdc_enable_table(' || arguments || ')') FROM (VALUES
    ($$NULL, 't', NULL$$), ($$'public', ' ', NULL$$), ($$'dbo', 't', NULL$$), ($$'public', 'v', NULL$$),
    ($$'cdc', 'lsn_time_mapping', NULL$$), ($$'public', 'columnless', NULL$$),
    ($$'public', 't', ''$$), ($$'public', 't', 'pg_mine'$$),
    ($$'public', 't', NULL, ''$$), ($$'public', 't', NULL, 'All'$$), ($$'public', 't', NULL, repeat('x', 101)$$),
    ($$'public', 'keyless', NULL$$),
    ($$'public', 'keyless', NULL, supports_net_changes => 1, captured_column_list => 'v'$$),
    ($$'public', 'deferred', NULL, supports_net_changes => true$$),
    ($$'public', 't', NULL, index_name => 'deferred_pkey'$$), ($$'public', 't', NULL, index_name => 'plain'$$),
    ($$'public', 't', NULL, index_name => 'partial'$$), ($$'public', 't', NULL, index_name => 't_maybe_key'$$),
    ($$'public', 't', NULL, captured_column_list => 'id, nope'$$), ($$'public', 't', NULL, captured_column_list => 'id, [code'$$),
    ($$'public', 't', NULL, captured_column_list => 'code'$$), ($$'public', 't', NULL, filegroup_name => 'nowhere'$$)
) AS v (arguments);
SELECT count(*) FROM cdc.change_tables;

-- Every parameter, by position, as it might be pasted.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_ces_archive LOCATION '';
SELECT sys.sp_cdc_enable_table(N'[Public]', 'T ', 'Regress_ces_Readers ', 'N''By Code''', 1, '"BY_CODE"',
                               '[odd]]"name] , "code"', 'Regress_CES_Archive', 0);
SELECT sys.sp_cdc_enable_table('public', 't', 'regress_ces_readers', repeat('L', 100), 0,
                               captured_column_list => 'maybe', filegroup_name => 'PRIMARY');
SELECT sys.sp_cdc_enable_table('public', 'deferred', NULL);
SELECT left(capture_instance, 20), supports_net_changes, role_name, index_name, filegroup_name, index_column_list, captured_column_list
FROM sys.sp_cdc_help_change_data_capture();
SELECT c.relname, s.spcname FROM pg_class AS c JOIN pg_tablespace AS s ON s.oid = c.reltablespace
WHERE c.relnamespace = 'cdc'::regnamespace ORDER BY 1;
SELECT proname FROM pg_proc WHERE proname LIKE 'fn_cdc_get_%_changes_%' ORDER BY 1;
SELECT column_name, column_id, column_type, column_ordinal FROM cdc.captured_columns WHERE object_id = 'cdc."by code_ct"'::regclass ORDER BY 4;
SELECT column_name, index_ordinal, column_id FROM cdc.index_columns ORDER BY 1;

-- The parser cuts a long name just as we did.
INSERT INTO t VALUES (1, 'a', 'b', 7);
SELECT sys.sp_cdc_scan();
SELECT format('SELECT maybe FROM cdc.%s_CT', n),
       format('SELECT maybe FROM cdc.fn_cdc_get_all_changes_%s(sys.fn_cdc_get_min_lsn(%1$L), sys.fn_cdc_get_max_lsn(), ''all'')', n)
FROM repeat('L', 100) AS n \gexec

SELECT pg_temp.try(call) FROM (VALUES
    ($$sp_cdc_enable_table('public', 't', NULL)$$), ($$sp_cdc_enable_table('public', 'deferred', NULL)$$),
    ($$sp_cdc_enable_table('public', 'deferred', NULL, repeat('l', 41))$$),
    ($$sp_cdc_disable_table('public', 'keyless', 'all')$$), ($$sp_cdc_disable_table('public', 't', 'public_deferred')$$),
    ($$sp_cdc_help_change_data_capture('public')$$), ($$sp_cdc_get_captured_columns('nope')$$), ($$sp_cdc_get_ddl_history(NULL)$$),
    ($$sp_cdc_generate_wrapper_function('nope')$$), ($$sp_cdc_generate_wrapper_function(column_list => 'id')$$),
    ($$sp_cdc_generate_wrapper_function('by code', 1, 'id')$$), ($$sp_cdc_generate_wrapper_function('by code', 1, NULL, '[code')$$),
    ($$sp_cdc_add_job('capture')$$), ($$sp_cdc_start_job('other')$$), ($$sp_cdc_start_job()$$), ($$sp_cdc_stop_job('cleanup')$$),
    ($$sp_cdc_change_job(retention => 1)$$), ($$sp_cdc_change_job('cleanup', maxtrans => 1)$$),
    ($$sp_cdc_change_job(maxtrans => 0)$$), ($$sp_cdc_change_job(maxscans => 0)$$), ($$sp_cdc_change_job(pollinginterval => 86400)$$),
    ($$sp_cdc_change_job('cleanup', retention => 52594801)$$), ($$sp_cdc_change_job('cleanup', threshold => 0)$$),
    ($$sp_cdc_change_job('cleanup', retention => 52594800)$$),
    ($$sp_cdc_scan(continuous => 2)$$), ($$sp_cdc_scan(pollinginterval => 1)$$),
    ($$fn_cdc_increment_lsn('\x01')$$), ($$fn_cdc_decrement_lsn(sys.fn_cdc_get_min_lsn('nope'))$$),
    ($$fn_cdc_map_time_to_lsn('before', now())$$)) AS v (call);
SELECT sys.fn_cdc_increment_lsn('\x0001ffffffffffffffff'), sys.fn_cdc_decrement_lsn('\x00020000000000000000'),
       sys.fn_cdc_get_min_lsn(NULL), sys.fn_cdc_get_min_lsn('');
SELECT job_type, retention FROM cdc.cdc_jobs ORDER BY 1;

-- The last instance takes the jobs and the mapping with it; the gating role stays.
SELECT sys.sp_cdc_disable_table('public', 't', 'ALL'), sys.sp_cdc_disable_table('public', 'deferred', '[Public_Deferred]');
SELECT (SELECT count(*) FROM cdc.cdc_jobs), sys.fn_cdc_get_max_lsn(), pg_temp.try($$sp_cdc_drop_job('cleanup')$$);
SELECT sys.sp_cdc_disable_db();
DROP ROLE regress_ces_readers;
DROP TABLESPACE regress_ces_archive;
DROP TABLE t, keyless, deferred, columnless CASCADE;
