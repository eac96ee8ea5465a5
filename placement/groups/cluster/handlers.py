"""The handler of each `ClusterEvent`."""

from collections.abc import Callable
from typing import Any

from placement.groups import events
from placement.groups.cluster import balancing, changes, lifecycle, membership
from placement.groups.cluster.state import ClusterState

HANDLERS: dict[type, Callable[[ClusterState, Any], None]] = {
    events.Form: membership.form,
    events.Joined: membership.joined,
    events.InstanceChanged: membership.instance_changed,
    events.DiskAdded: membership.disk_added,
    events.DiskChanged: membership.disk_changed,
    events.DiskRemoved: membership.disk_removed,
    events.TierAdded: membership.tier_added,
    events.DiskResized: changes.disk_resized,
    events.Relabelled: changes.relabelled,
    events.Retired: changes.retired,
    events.TierChanged: changes.tier_changed,
    events.Balance: balancing.start_or_stop,
    events.HandOver: lifecycle.hand_over,
    events.RetryDisk: membership.retry_disk,
    events.OpenGroup: lifecycle.open_group,
    events.Done: lifecycle.done,
    events.Refused: lifecycle.refused,
    events.Grow: lifecycle.grow,
    events.Seal: lifecycle.seal,
    events.Drain: lifecycle.drain,
    events.InUse: lifecycle.in_use,
    events.Switch: lifecycle.switch_member,
    events.DropMove: lifecycle.drop_move,
    events.RestorePlacement: lifecycle.restore_placement,
}
_OF_HEALTH = events.InstanceChanged, events.DiskChanged, events.DiskRemoved


def apply(state: ClusterState, event: events.Event) -> None:
    """Handle an event, and go on balancing when half of its moves have ended.

    With none under way, it goes on when disks return or half of the other moves have ended.
    """
    before = {
        pool: (len(state.balancing[pool]), len(state.moving[pool])) for pool in state.balances
    }
    HANDLERS[type(event)](state, event)
    for pool, (own, others) in sorted(before.items()):
        if own:
            due = _halved(own, len(state.balancing[pool]))
        else:
            due = _halved(others, len(state.moving[pool])) or isinstance(event, _OF_HEALTH)
        if due and pool in state.balances:
            balancing.next_batch(state, pool)


def _halved(before: int, after: int) -> bool:
    return after.bit_length() < before.bit_length()
