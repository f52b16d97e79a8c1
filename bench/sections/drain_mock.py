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
    # At most four times, and two and a half times, the floor's time.
    peers = {Pgoutput.name: 3, Wal2json.name: 4}
    shape_targets = {"Bulk": peers | {Noop.name: 1 / 4}, "OLTP": peers | {Noop.name: 1 / 2.5}}
    compare(
        rig,
        "Drain into the mock broker",
        drainers,
        targets={Pgoutput.name: 1},
        shape_targets=shape_targets,
    )
