"""Stream groups that log in to their destination."""

from dataclasses import dataclass
from typing import Any

from .database import Database
from .secured_kafka import POLICY, SecuredKafka
from .stream import Stream
from .token_service import TENANT, Application, TokenService
from .waiting import wait_until

_EVENT_HUBS_LISTENERS = ("HUB", "FABRIC", "EMULATOR")


class Feed(Stream):
    """A group with a table and a credential of its own, all under the group's name."""

    rows = 0

    def insert(self, count: int = 10, width: int = 0) -> None:
        query = f"INSERT INTO {self.group} SELECT generate_series(%s, %s), repeat('x', %s)"
        self.db.execute(query, self.rows + 1, self.rows + count, width)
        self.rows += count

    def wait_for_delivery(self, timeout: float = 60) -> None:
        """Waits for this group alone."""
        if not self.db.call("ces.wait_for_delivery", f"{timeout} s", self.group):
            raise TimeoutError(f"not delivered in {timeout} s: {self.status()}")

    def check_complete(self) -> None:
        delivered = [event.key["id"] for event in self.events()]
        assert delivered == [str(n) for n in range(1, self.rows + 1)], delivered

    def errors(self) -> list[dict[str, Any]]:
        query = """SELECT e.* FROM sys.dm_change_feed_errors e, ces.group_config g
                   WHERE e.table_group_id = g.group_id AND g.name = %s ORDER BY entry_time"""
        return self.db.dicts(query, self.group)

    def wait_for_error(self, number: int, words: str = "") -> None:
        def is_reported() -> bool:
            errors = self.errors()
            return any(e["error_number"] == number and words in e["error_message"] for e in errors)

        try:
            wait_until(is_reported, what=f"error {number} with '{words}'")
        except TimeoutError as error:
            raise AssertionError(f"{error}; the group has {self.status()['last_error']}") from None

    def alter_credential(self, **changes: object) -> None:
        self.db.call("ces.alter_credential", self.group, **changes)

    def check(self, timeout: float = 30) -> dict[str, dict[str, Any]]:
        """The rows of ces.check_destination(), by step."""
        query = "SELECT * FROM ces.check_destination(%s, %s)"
        return {row["step"]: row for row in self.db.dicts(query, self.group, f"{timeout} s")}


@dataclass
class Site:
    """A database that streams, and the servers that it may talk to."""

    db: Database
    kafka: SecuredKafka
    tokens: TokenService
    feeds: int = 0

    def feed(
        self,
        listener: str,
        credential: dict[str, Any],
        topic: str | None = None,
        **group_options: object,
    ) -> Feed:
        """The credential trusts the broker's CA unless it says otherwise."""
        self.feeds += 1
        name = f"feed{self.feeds}"
        feed = Feed(self.db, self.kafka, topic or self.kafka.new_topic(), name)
        trust = (
            {} if listener == "EMULATOR" else {"ca_certificate": self.kafka.authority.certificate}
        )
        options = {
            "destination_type": "AzureEventHubs" if listener in _EVENT_HUBS_LISTENERS else "Kafka",
            "destination_location": f"{self.kafka.addresses[listener]}/{feed.topic}",
            "destination_credential": name,
        }
        self.db.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, filler text)")
        self.db.call("ces.create_credential", name, **trust | credential)
        self.db.call("sys.sp_create_event_stream_group", name, **options | group_options)
        feed.add(name)
        return feed

    def policy_key(self) -> dict[str, Any]:
        return {"identity": POLICY, "secret": self.kafka.key}


def client_secret(application: Application) -> dict[str, Any]:
    return {
        "identity": "Client Secret",
        "tenant_id": TENANT,
        "client_id": application.client_id,
        "secret": application.secret,
    }
