"""The servers that one history after another runs on."""

from functools import cached_property

from harness import Cluster, Database, Kafka, MockBroker
from harness.registry import Registry

ROLES = """
    CREATE ROLE heir; CREATE ROLE readers; CREATE ROLE stranger;
    CREATE ROLE app LOGIN IN ROLE heir, readers"""

# The application's functions call spy(), which tells the log if it finds itself a superuser. A
# restore runs them as the one who restores, with or without ces.
APPLICATION = """
    SET ROLE app;
    CREATE SCHEMA app; CREATE SCHEMA elsewhere; CREATE SCHEMA open; CREATE SCHEMA kinds;
    GRANT ALL ON SCHEMA app, elsewhere, open, kinds TO heir;
    CREATE FUNCTION kinds.spy(place text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
    BEGIN
        IF (SELECT rolsuper FROM pg_catalog.pg_roles WHERE rolname = current_user)
           AND pg_catalog.current_setting('application_name') <> 'pg_restore' THEN
            RAISE LOG 'trespass in % under %', place, session_user;
        END IF;
        RETURN true;
    END $$;
    CREATE FUNCTION kinds.distance(integer, integer) RETURNS float8 IMMUTABLE LANGUAGE sql
        AS $$ SELECT $1 - $2 WHERE kinds.spy('a range''s subtype_diff') $$;
    RESET ROLE"""

SETTINGS = {
    "wal_keep_size": "64MB",
    "shared_buffers": "16MB",
    "max_connections": 40,
    "jit": "off",
    "logical_decoding_work_mem": "64kB",
    "log_min_error_statement": "fatal",
    "wal_retrieve_retry_interval": "100ms",
}


class Site:
    def __init__(self):
        self.cluster = None
        self.registry = Registry().__enter__()
        self.registry.checks_compatibility = False
        self._kafka = None
        self._databases = 0

    def close(self):
        self.discard_cluster()
        self.registry.__exit__()
        if self._kafka:
            self._kafka.close()

    def discard_cluster(self):
        if self.cluster:
            self.cluster.close()
        self.cluster = None

    def _start_cluster(self):
        self.cluster = Cluster(SETTINGS)
        self.cluster.start()
        self.cluster.admin.execute(ROLES)
        self.cluster.admin.execute("CREATE DATABASE newborn OWNER app")
        template = Database(self.cluster, "newborn")
        template.execute(APPLICATION)
        template.execute("CREATE EXTENSION ces")
        template.close()

    def new_database(self, template="newborn"):
        if not self.cluster:
            self._start_cluster()
        self._databases += 1
        name = f"life{self._databases}"
        self.cluster.admin.execute(
            f"CREATE DATABASE {name} OWNER app TEMPLATE {template} STRATEGY file_copy"
        )
        return Database(self.cluster, name)

    def new_broker(self, is_real):
        if not is_real:
            return MockBroker()
        if not self._kafka:
            self._kafka = Kafka().__enter__()
        return self._kafka

    def release_broker(self, broker):
        self.registry.is_down = False
        if broker is self._kafka:
            broker.thaw()
            broker.delete_all_topics()
        else:
            broker.__exit__()

    @cached_property
    def _facts(self):
        (facts,) = self.cluster.admin.rows("""
            SELECT current_setting('server_version_num')::integer / 10000,
                   jsonb_object_agg(name, default_version) FROM pg_available_extensions""")
        return facts

    @property
    def major(self):
        return self._facts[0]

    @property
    def extensions(self):
        return self._facts[1]

    @property
    def is_first_release(self):
        """Then only what 1.0 has is drawn, and only what it promised is expected."""
        return self.extensions["ces"] == "1.0"
