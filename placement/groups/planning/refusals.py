"""Why a group cannot be placed, and what to do about it (R1 to R5)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from placement._util.wording import some_of
from placement.groups.planning.limits import Limits, disk_domains, room
from placement.groups.planning.pool import InstanceSlot, Pool
from placement.groups.values import Reason, Refusal


def pool_refusal(pool: Pool, limits: Limits) -> Refusal | None:
    """Return why no owner's layout fits, whatever the state of the disks."""
    owners = pool.owners.values()
    undeclared = [owner for owner in owners if not owner.domain.labels]
    if blank := _names(owner for owner in undeclared if not owner.slots[0].disk.subdomain):
        message = (
            f"Nothing says where the disks of {some_of(blank)} are: declare a failure_domain, "
            "such as {host: n1}, on each instance, or a subdomain on each disk."
        )
        return _refusal(pool, "no_failure_domain", message, instances=blank)
    if pool.layout == "instance":
        return None

    scheme = pool.tier.scheme
    slots = [slot for owner in owners if owner.domain.labels for slot in owner.slots]
    have = len({slot.disk_domain for slot in slots})
    if undeclared:
        message = (
            f"A spread group needs to know which instances fail together: declare a "
            f"failure_domain, such as {{host: n1}}, on {some_of(_names(undeclared))}."
        )
        return _too_few_domains(pool, message, have, undeclared=_names(undeclared))
    if have < scheme.width:
        message = (
            f"{scheme} needs {scheme.width} disk domains and the site has {have}: add "
            f"{scheme.width - have} more, as new hosts or as disks with subdomains that are new "
            "to their host, or choose a narrower scheme."
        )
        return _too_few_domains(pool, message, have)
    most, offered = limits[-1], disk_domains(slots)
    have, want = len(offered), -(-scheme.width // most)
    if have < want:
        message = (
            f"{scheme} puts at most {most} of its fragments in one failure domain, so it needs "
            f"{want} domains and the site has {have}: add instances in {want - have} more, or "
            "choose a scheme with more parity."
        )
        return _refusal(pool, "not_enough_instances", message, have=have, want=want)
    have = sum(min(most, count) for count in offered.values())
    if have < scheme.width:
        message = (
            f"With at most {most} fragments in one failure domain, only {have} of the "
            f"{scheme.width} disk domains that {scheme} needs can be used: add a host, or add "
            f"disks to the hosts that have fewer than {most}."
        )
        return _too_few_domains(pool, message, have)
    have = room(pool.root, limits, disk_domains(pool.slots))
    if have < scheme.width:
        racks = zip(pool.levels[:-1], limits, strict=False)
        named = ", ".join(f"{label}: {n}" for (label,), n in racks if n < scheme.width)
        message = (
            f"With the limits {{{named}}}, only {have} of the {scheme.width} members of {scheme} "
            "can be placed: add hosts elsewhere, or lift a limit with the tier's max_members."
        )
        return _too_few_domains(pool, message, have)
    return None


def owner_refusal(pool: Pool, owner: InstanceSlot) -> Refusal:
    """Return the refusal for an owner with too few disks for the `instance` layout."""
    scheme, have, name = pool.tier.scheme, len(owner.slots), owner.instance.name
    message = (
        f"The instance layout keeps all {scheme.width} fragments of {scheme} on the owner, and "
        f"{name} has disks for {have}: give it {scheme.width - have} more, each with its own "
        "subdomain, or choose a narrower scheme."
    )
    return _too_few_domains(pool, message, have, owner=name)


def shortage(pool: Pool, have: int, *, full: bool, owner: InstanceSlot | None = None) -> Refusal:
    """Return the refusal for a layout that fits while too few disks are available."""
    want, name = pool.tier.scheme.width, owner.instance.name if owner else None
    state = "with free space" if full else "in service"
    remedy = "free some space or add disks" if full else "bring disks back or replace them"
    if owner and pool.layout == "spread":
        lack = f"A group starts on its owner, and {name} has no disk {state}"
    else:
        lack = f"A group needs {want} disk domains {state}, and {name or 'the site'} offers {have}"
    if full and not owner:
        lack += " within the limits of its racks and hosts"
        remedy += ", or send Balance if some are much emptier than the rest"
    if full:
        return _refusal(pool, "no_room", f"{lack}: {remedy}.", have=have, want=want, owner=name)
    return _too_few_domains(pool, f"{lack}: {remedy}.", have, owner=name)


def _refusal(pool: Pool, reason: Reason, message: str, **fields: Any) -> Refusal:
    return Refusal(pool.site, pool.tier.name, reason, message, **fields)


def _too_few_domains(
    pool: Pool, message: str, have: int, undeclared: tuple[str, ...] = (), owner: str | None = None
) -> Refusal:
    fields = {"have": have, "want": pool.tier.scheme.width, "undeclared": undeclared}
    return _refusal(pool, "not_enough_domains", message, owner=owner, **fields)


def _names(owners: Iterable[InstanceSlot]) -> tuple[str, ...]:
    return tuple(owner.instance.name for owner in owners)
