-- The tables that a stream group or a capture instance tracks.

CREATE TABLE ces.tracker (
    relid regclass,
    feature text,
    name text,
    allow_partition_switch boolean NOT NULL,
    topic text COLLATE "C",         -- these two are for streams; see stream/topics.sql
    topic_key text COLLATE "C",
    needs_full_identity boolean NOT NULL DEFAULT true,
    PRIMARY KEY (relid, feature, name)
);
CREATE INDEX tracker_name ON ces.tracker (feature, name, relid);
CREATE INDEX tracker_topic ON ces.tracker (topic_key, topic);
COMMENT ON TABLE ces.tracker IS 'the stream groups and capture instances that track each table';

CREATE TABLE ces.tracked_relation (
    relid regclass PRIMARY KEY,
    replica_identity "char" NOT NULL,
    identity_index name
);
COMMENT ON TABLE ces.tracked_relation IS 'each tracked table and partition, with the replica identity that it had before';

CREATE TABLE ces.naming_column (
    relid oid,
    number smallint,
    type regtype,
    PRIMARY KEY (relid, number, type)
);
COMMENT ON TABLE ces.naming_column IS 'the tracked columns that hold a type such as regclass';

SELECT pg_extension_config_dump('ces.tracker', '');
SELECT pg_extension_config_dump('ces.tracked_relation', '');
GRANT SELECT ON ces.tracker, ces.tracked_relation TO pg_database_owner;
