"""A deterministic simulator of a cluster that serves clients while its vbuckets move.

A `cluster` runs nodes, the orchestrator and `clients` in a `runtime` of simulated clock, network
and disks. After `loading`, `operator` starts rebalances and draws faults. `oracle` is told of every
request, message and disk write, and ends the run at the first broken rule. `shrinking` then looks
for a simpler run that breaks it too.
"""
