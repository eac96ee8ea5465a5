"""Export the number of asymmetric groups to Prometheus. Needs `prometheus_client`.

An alert to go with it: `s3r_pg_asymmetric > 0`, for an hour.
"""

from collections import deque
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, generate_latest

import placement
from placement.groups import Allocate, Cluster, DiskChanged, DiskId, Done, Form, Release

REGISTRY = CollectorRegistry()
ASYMMETRIC = Gauge(
    "s3r_pg_asymmetric",
    "Placement groups with a member off its intended position",
    ["site", "tier"],
    registry=REGISTRY,
)


def publish(cluster):
    """Call this from the thread that handles events. Scrapes may come from any other."""
    for (site, tier), count in cluster.asymmetric_counts().items():
        ASYMMETRIC.labels(site, tier).set(count)


def main():
    cluster = Cluster()
    topology = placement.load(Path(__file__).with_name("three-racks.yaml"))
    for event in Form(topology), DiskChanged(DiskId("default_1_1", "sda"), "failed"):
        events = deque([event])
        while events:  # These disks hold nothing, and agree to everything.
            actions = cluster.handle(events.popleft(), now=0).actions
            events += [Done(each) for each in actions if isinstance(each, Allocate | Release)]
        publish(cluster)
    print(generate_latest(REGISTRY).decode(), end="")


if __name__ == "__main__":
    main()
