"""Draining into librdkafka's mock broker, which costs so little that this measures the senders."""

from ..comparison import compare
from ..drainers.ces import Ces
from ..drainers.noop import Noop
from ..drainers.pgoutput import Pgoutput
from ..drainers.wal2json import Wal2json
from ..rig import Rig


def run(rig: Rig) -> None:
    drainers = [
        Ces(rig.mock),
        Noop(),
        *(Pgoutput(tcp=tcp) for tcp in (False, True)),
        *(Wal2json(rig.mock, tcp=tcp) for tcp in (False, True)),
    ]
    compare(rig, "Drain into the mock broker", drainers, targets={"pgoutput": 2, "wal2json": 4})
