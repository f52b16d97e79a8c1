-- SQL Server's own example, with its unquoted mixed-case names.
CREATE SCHEMA dbo;
CREATE TABLE dbo.NewEmployees (NewEmployeeID int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, FullName varchar(100));
SELECT is_cdc_enabled FROM sys.databases WHERE name = current_database();
SELECT sys.sp_cdc_enable_db();
SELECT sys.sp_cdc_enable_table(source_schema => 'dbo', source_name => 'NewEmployees',
                               role_name => NULL, supports_net_changes => 1);
SELECT is_cdc_enabled FROM sys.databases WHERE name = current_database();
SELECT is_tracked_by_cdc FROM sys.tables WHERE name = 'newemployees';
SELECT capture_instance, supports_net_changes, role_name, index_name FROM cdc.change_tables;

INSERT INTO dbo.NewEmployees (FullName) VALUES ('Ada Quill'), ('Bram Otter'), ('Cleo Marsh');
UPDATE dbo.NewEmployees SET FullName = 'Dara Finch' WHERE NewEmployeeID = 1;
SELECT sys.sp_cdc_scan();
SELECT sys.fn_cdc_get_min_lsn('dbo_NewEmployees') AS lo, sys.fn_cdc_get_max_lsn() AS hi \gset

-- LSNs differ from run to run, so they are shown by name.  The names are in the LSNs' order.
CREATE TEMP TABLE names AS
SELECT lsn, (ARRAY['lo', 's1', 's2', 's3', 'L1', 's4', 'L2'])[row_number() OVER (ORDER BY lsn)] AS name
FROM (SELECT :'lo'::bytea UNION SELECT :'hi' UNION SELECT __$start_lsn FROM cdc.dbo_NewEmployees_CT
      UNION SELECT __$seqval FROM cdc.dbo_NewEmployees_CT) AS lsns (lsn);
CREATE FUNCTION pg_temp.n(bytea) RETURNS text RETURN (SELECT name FROM names WHERE lsn = $1);

SELECT pg_temp.n(__$start_lsn) AS lsn, __$end_lsn, pg_temp.n(__$seqval) AS seqval, __$operation, __$update_mask,
       NewEmployeeID, FullName, __$command_id
FROM cdc.dbo_NewEmployees_CT ORDER BY __$start_lsn, __$command_id, __$operation;

PREPARE all_changes AS
SELECT pg_temp.n(__$start_lsn) AS lsn, pg_temp.n(__$seqval) AS seqval, __$operation, __$update_mask, NewEmployeeID, FullName
FROM cdc.fn_cdc_get_all_changes_dbo_NewEmployees($1, $2, $3);
EXECUTE all_changes(:'lo', :'hi', 'all');
EXECUTE all_changes(:'lo', :'hi', N'all update old');

PREPARE net_changes AS
SELECT pg_temp.n(__$start_lsn) AS lsn, __$operation, __$update_mask, NewEmployeeID, FullName
FROM cdc.fn_cdc_get_net_changes_dbo_NewEmployees($1, $2, $3) ORDER BY NewEmployeeID;
EXECUTE net_changes(:'lo', :'hi', 'all');
EXECUTE net_changes(:'lo', :'hi', 'all with mask');
EXECUTE net_changes(:'lo', :'hi', ' ALL with Merge ');
EXECUTE net_changes(:'hi', :'hi', 'all with mask');

-- A consumer that has caught up gets no rows.
EXECUTE net_changes(sys.fn_cdc_increment_lsn(:'hi'), :'hi', 'all');
SELECT pg_temp.n(min(__$start_lsn)) AS min, pg_temp.n(max(__$start_lsn)) AS max FROM cdc.dbo_NewEmployees_CT;

SELECT source_schema, source_table, capture_instance, supports_net_changes, index_column_list, captured_column_list
FROM sys.sp_cdc_help_change_data_capture();
SELECT * FROM sys.sp_cdc_get_captured_columns('dbo_NewEmployees');
SELECT job_type, maxtrans, maxscans, continuous, pollinginterval, retention, threshold FROM sys.sp_cdc_help_jobs();
SELECT state, last_error FROM ces.capture_status;
SELECT scan_phase, command_count, error_count FROM sys.dm_cdc_log_scan_sessions WHERE session_id = 0;

SELECT sys.sp_cdc_disable_db();
SELECT to_regclass('cdc.dbo_NewEmployees_CT'), relreplident FROM pg_class WHERE oid = 'dbo.NewEmployees'::regclass;
DROP SCHEMA dbo CASCADE;
