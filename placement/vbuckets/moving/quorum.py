"""Up to which seqno a vbucket's writes are safe (M14).

A write is safe once a majority of the chain has it on disk with no gap before it. Any minority
may then fail, and the failover's choice of the most advanced copy keeps the write.

Before a chain changes, its active counts both the old chain and the new one, as in Raft's joint
consensus, and a majority of the new one stores all earlier writes. A copy that has just turned
active knows no chain, and finds nothing safe until the orchestrator has told it.
"""

from collections.abc import Mapping

from placement.vbuckets.moving.messages import Quorum


def safe_seqno(quorum: Quorum, stored: Mapping[str, int]) -> int:
    """Return the highest seqno that a majority of each chain has `stored`."""
    safe = None
    for chain in filter(None, quorum):
        of_majority = sorted([stored.get(node, 0) for node in chain])[(len(chain) - 1) // 2]
        if safe is None or of_majority < safe:
            safe = of_majority
    return safe or 0
