"""The most even loads that groups can give disks, if no group's spread may narrow (F9).

A member moves only to a rack in which its group has fewer. So a group never has more members in any
`j` racks than in the `j` where it has most today, and the same goes for hosts and disk domains.
Summed over the groups, that bounds the bytes in any `j` of them, from above and so from below.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from placement.capacity._simulation.bound import Part
from placement.capacity._simulation.groups import Indexes

Floats = NDArray[np.float64]
MOST_PASSES = 200
SETTLED = 1e-5  # Levelling ends when no step changes a disk by this part of its size.


def spread(members: Floats) -> Floats:
    """Return the mean members that groups have where each has most, next most and so on.

    `members` is each place's mean for a group. The chains give it the whole number below or above
    that. No groups with these means are spread wider, so real ones can move at least as freely.
    """
    # For each `n`, the places in which a group has more than `n` members.
    places = (members - np.arange(math.ceil(members.max()))[:, None]).clip(0, 1).sum(axis=1)
    most: Floats = (places[:, None] - np.arange(len(members))).clip(0, 1).sum(axis=0)
    return most


def levelled(sizes: Floats, used: Floats, levels: Sequence[Indexes], width: int) -> Floats:
    """Return each disk's bytes once groups of `width` members lie as evenly as they can.

    Each of the `levels` numbers the disks' racks, or the like, from 0. Keeping one level's bounds
    can break another's, so they take turns, and each first takes back its last change. That is
    Dykstra's projection, which ends at the most even loads within all bounds.
    """
    # A disk holds one member of a group at most. What it has beyond that is in no group, and stays.
    member = Part(width, map(int, used.tolist())).slices
    if not member:
        return used
    movable = used.clip(0, member)
    fixed, rooms = used - movable, [_sums(places, sizes) for places in levels]
    bounds = [member * spread(_sums(places, movable) / member) for places in levels]
    loads = sizes * used.sum() / sizes.sum() - fixed
    changes = np.zeros((len(levels), len(sizes)))
    for _ in range(MOST_PASSES):
        earlier = changes.copy()
        for change, places, room, most in zip(changes, levels, rooms, bounds, strict=True):
            loads -= change
            held = _sums(places, loads)
            change[:] = ((_within(held, room, most) - held) / room)[places] * sizes
            loads += change
        if (abs(changes - earlier) < SETTLED * sizes).all():
            break
    result: Floats = (loads + fixed).clip(0, sizes)
    return result


def _sums(places: Indexes, amounts: Floats) -> Floats:
    return np.bincount(places, amounts).astype(float)


def _within(loads: Floats, sizes: Floats, most: Floats) -> Floats:
    """Return the nearest loads with the sum of `most`, of which no `j` pass its first `j`.

    The places that pass their bound by most end exactly on it, so the rest can be worked out apart.
    """
    if most[0] == most[-1]:
        return most
    loads = loads + sizes * float((most.sum() - loads.sum()) / sizes.sum())
    order = np.argsort(-loads, kind="stable")
    excess = np.cumsum(loads[order] - most)[:-1]
    if excess.max() >= 1:
        cut = [int(excess.argmax()) + 1]
        for some, theirs in zip(np.split(order, cut), np.split(most, cut), strict=True):
            loads[some] = _within(loads[some], sizes[some], theirs)
    return loads
