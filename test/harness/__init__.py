"""Scratch servers on loopback and the means to observe them, for tests, demo and benchmark."""

from .broker import Broker, Record
from .cluster import Cluster
from .database import Database
from .events import Event, read_events
from .kafka import Kafka
from .mock import Api, MockBroker
from .stream import Stream
from .waiting import wait_until

__all__ = [
    "Api",
    "Broker",
    "Cluster",
    "Database",
    "Event",
    "Kafka",
    "MockBroker",
    "Record",
    "Stream",
    "read_events",
    "wait_until",
]
