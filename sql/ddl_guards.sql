-- DDL on a streamed table, in every spelling.
\set VERBOSITY terse
SELECT sys.sp_enable_event_stream();
BEGIN;
SELECT sys.sp_create_event_stream_group('g', 'Kafka', '127.0.0.1:1/t'), ces.pause_stream_group('g');
SELECT sys.sp_create_event_stream_group('by_region', 'Kafka', '127.0.0.1:1/t', partition_key_scheme => 'Column',
                                        partition_key_column_name => 'region'), ces.pause_stream_group('by_region');
COMMIT;
CREATE ROLE regress_ces_app;
CREATE SCHEMA app AUTHORIZATION regress_ces_app;
SET ROLE regress_ces_app;
CREATE DOMAIN app.code AS integer;
CREATE TYPE app.shape AS (id integer, v text);
CREATE TABLE app.base (n integer);
CREATE TABLE app.customer (id integer PRIMARY KEY);
CREATE TABLE app.t (id app.code PRIMARY KEY, customer integer REFERENCES app.customer, v text) INHERITS (app.base);
CREATE TABLE app.typed OF app.shape (PRIMARY KEY (id));
CREATE TABLE app.keyless (id integer, region text);
RESET ROLE;
SELECT sys.sp_add_object_to_event_stream_group('g', t) FROM unnest('{app.t, app.typed, app.keyless}'::text[]) AS t;
SELECT sys.sp_add_object_to_event_stream_group('by_region', 'app.keyless');

-- The guards hold for a user who has no rights in ces.
SET ROLE regress_ces_app;
\set VERBOSITY default
TRUNCATE app.t;
\set VERBOSITY terse
TRUNCATE app.base;
TRUNCATE app.customer CASCADE;
TRUNCATE ONLY app.base;
DO $$ BEGIN TRUNCATE app.t; END $$;
DROP TABLE app.t;
DROP TABLE app.base CASCADE;
DROP TYPE app.shape CASCADE;
ALTER TABLE app.t RENAME TO u;
ALTER INDEX app.t RENAME TO u;
ALTER TABLE app.t DROP CONSTRAINT t_pkey;
ALTER TABLE app.t DROP COLUMN id;
DROP DOMAIN app.code CASCADE;
ALTER TYPE app.shape DROP ATTRIBUTE id CASCADE;
ALTER TABLE app.t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, n);
ALTER TABLE app.t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE;
INSERT INTO app.keyless VALUES (1);
ALTER TABLE app.keyless ADD PRIMARY KEY (id);
ALTER TABLE app.keyless ADD COLUMN k serial PRIMARY KEY;
INSERT INTO app.t (id, n, v) VALUES (1, 1, 'abc');
ALTER TABLE app.t ALTER v TYPE text USING upper(v);
ALTER TABLE app.t ALTER v TYPE text USING n::text;
ALTER TABLE app.t ALTER v TYPE text USING v::varchar(1)::text;
ALTER TABLE app.base ALTER n TYPE bigint USING n * 100;
ALTER TABLE app.t REPLICA IDENTITY DEFAULT;
ALTER TABLE app.t REPLICA IDENTITY USING INDEX t_pkey;
ALTER TABLE app.keyless SET UNLOGGED;
SET ces.allow_untracked_ddl = on;
RESET ROLE;
SET client_min_messages = warning;
ALTER TABLE app.t SET SCHEMA public;
ALTER SCHEMA app RENAME TO other;
DROP SCHEMA app CASCADE;
DROP OWNED BY regress_ces_app;
SET session_replication_role = replica;
TRUNCATE app.t;
DROP TABLE app.t;
RESET session_replication_role;
CREATE EXTENSION tcn;
ALTER EXTENSION tcn ADD TABLE app.typed;
DROP EXTENSION tcn;
ALTER EXTENSION tcn DROP TABLE app.typed;
CREATE TABLE packaged (id integer);
SELECT sys.sp_add_object_to_event_stream_group('g', 'packaged');
ALTER EXTENSION tcn ADD TABLE packaged;
ALTER EXTENSION tcn SET SCHEMA app;
SELECT sys.sp_remove_object_from_event_stream_group('g', 'packaged');
DROP EXTENSION tcn;

-- A publication must not make the table's writes fail.
CREATE PUBLICATION p FOR TABLE app.t (id, v);
CREATE PUBLICATION p FOR TABLE app.t (id, v) WITH (publish = 'insert');
ALTER PUBLICATION p SET (publish = 'insert, update');
ALTER PUBLICATION p SET TABLE app.t WHERE (n > 0);
ALTER PUBLICATION p SET (publish = 'insert, update');
ALTER PUBLICATION p ADD TABLE app.typed (id);
DROP PUBLICATION p;

-- What leaves a consumer's copy right is allowed.
SET ROLE regress_ces_app;
ALTER TABLE app.t ADD COLUMN w integer DEFAULT 1, ALTER v SET DEFAULT 'x', SET (fillfactor = 90);
ALTER TABLE app.t RENAME w TO x;
ALTER TABLE app.t ALTER x TYPE bigint, ALTER id TYPE bigint;
ALTER TABLE app.t ALTER x TYPE text USING x::text COLLATE "C";
ALTER TABLE app.t ALTER x DROP DEFAULT, ALTER x TYPE boolean USING CAST(t.x::text AS boolean);
ALTER TABLE app.t DROP COLUMN x, REPLICA IDENTITY FULL;
ALTER TYPE app.shape ADD ATTRIBUTE w integer CASCADE;
CREATE UNIQUE INDEX CONCURRENTLY fresh ON app.t (id);
ALTER TABLE app.t DROP CONSTRAINT t_pkey, ADD CONSTRAINT t_pkey PRIMARY KEY USING INDEX fresh;
CREATE UNIQUE INDEX spare ON app.t (v);
DROP INDEX CONCURRENTLY app.spare;
REINDEX TABLE CONCURRENTLY app.t;
CLUSTER app.t USING t_pkey;
VACUUM FULL app.t;
ALTER TABLE IF EXISTS nowhere.missing ADD COLUMN c integer;
ALTER TABLE IF EXISTS missing RENAME TO other;
RESET ROLE;

-- The column that a group is partitioned by
ALTER TABLE app.keyless RENAME region TO area;
SELECT partition_column FROM ces.group_member WHERE partition_column IS NOT NULL;
ALTER TABLE app.keyless DROP COLUMN area;

-- The identity that comes back follows its index's name.
CREATE TABLE indexed (id integer NOT NULL);
CREATE UNIQUE INDEX first_name ON indexed (id);
ALTER TABLE indexed REPLICA IDENTITY USING INDEX first_name;
SELECT sys.sp_add_object_to_event_stream_group('g', 'indexed');
ALTER INDEX first_name RENAME TO second_name;
SELECT sys.sp_remove_object_from_event_stream_group('g', 'indexed');
SELECT pg_get_replica_identity_index('indexed');
DROP TABLE indexed;

-- The override leaves a gap for each group, and never lets the log lose rows.
SELECT count(*) FROM ces.gap WHERE object_name LIKE 'app.%';
SET ces.allow_untracked_ddl = on;
ALTER TABLE app.t REPLICA IDENTITY NOTHING;
ALTER TABLE app.keyless SET UNLOGGED;
TRUNCATE app.keyless;
ALTER TABLE app.t ALTER v TYPE text USING upper(v);
ALTER TABLE app.t RENAME TO u;
DROP SCHEMA app CASCADE;
RESET ces.allow_untracked_ddl;
SELECT feature, name, object_name, reason FROM ces.gap WHERE object_name LIKE 'app.%' ORDER BY 3, 2, 4;
SELECT (SELECT count(*) FROM ces.group_member) AS members, (SELECT count(*) FROM ces.tracker) AS trackers,
       (SELECT count(*) FROM ces.tracked_relation) AS relations;

DROP ROLE regress_ces_app;
SET client_min_messages = error;
SELECT sys.sp_disable_event_stream();
DELETE FROM ces.gap WHERE recorded_at < now();
