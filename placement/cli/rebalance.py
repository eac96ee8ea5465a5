"""`stripeplan rebalance`: a fresh or changed vbucket map, and the moves that lead to it."""

import json
import os
from typing import Annotated

import attrs

from placement import vbuckets
from placement._util.order import grouped
from placement._util.wording import counted, some_of
from placement.cli.app import exit_if_refused
from placement.cli.inputs import read_file, read_topology
from placement.cli.node_options import edited_nodes, names_in, parse_zone, with_preference_of
from placement.cli.options import AsJson, Force, argument, flag, option
from placement.cli.outputs import Output, is_stdout, same_file, write_outputs
from placement.cli.terminal import echo, note, print_table
from placement.topology import InputError
from placement.topology.values import DEFAULT_TIER
from placement.vbuckets import Rebalance, VBucketMap, failover, nodes_from
from placement.vbuckets.chains import Chain
from placement.vbuckets.limits import MAX_JSON_BYTES
from placement.vbuckets.nodes import path_of

MOVES_SHOWN = 10
_EARLIER_MOVES = rb'\{"copies": [0-9]+, "active_changes": [0-9]+, "swaps": '


def command(
    file: Annotated[
        str | None, argument("[MAP]", "Couchbase bucket JSON, or - for standard input.")
    ] = None,
    add: Annotated[list[str] | None, option("NODES", "Add nodes: a,b,zone=eu/r1,weight=2.")] = None,
    remove: Annotated[list[str] | None, option("NAMES", "Move all data off these nodes.")] = None,
    change: Annotated[
        list[str] | None, option("NODES", "Change a zone or a weight: a,weight=2.", "--set")
    ] = None,
    bar: Annotated[list[str] | None, option("NAMES", "Keep these nodes from being active.")] = None,
    unbar: Annotated[list[str] | None, option("NAMES", "Let these nodes be active again.")] = None,
    prefer: Annotated[
        str | None, option("ZONE", "Keep actives in this zone; '' ends the preference.")
    ] = None,
    max_copies: Annotated[int | None, option("N", "Make one step, of N copies at most.")] = None,
    failed: Annotated[
        list[str] | None, option("NAMES", "Drop dead nodes, and their copies, first.", "--failover")
    ] = None,
    accept_loss: Annotated[
        bool, flag("--accept-loss", "Give lost vbuckets a new, empty home.")
    ] = False,
    topology: Annotated[str | None, option("FILE", "Take the nodes from a topology.")] = None,
    zone: Annotated[str | None, option("LABEL", "Use only this label for zones.")] = None,
    tier: Annotated[str | None, option("NAME", "The topology's tier for weights.")] = None,
    count: Annotated[int | None, option("N", "For a fresh map; 1024.", "--vbuckets")] = None,
    replicas: Annotated[
        int | None, option("N", "Replicas of each vbucket; as in MAP, or 1.")
    ] = None,
    host: Annotated[str | None, option("NAME", "The host that $HOST stands for.")] = None,
    output: Annotated[str | None, option("FILE", "Write the new map.", "--output", "-o")] = None,
    moves: Annotated[str | None, option("FILE", "Write the moves and loads as JSON.")] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Make or change a vbucket map, with the fewest copies.

    Without MAP the map is a fresh one. Options that name nodes may be repeated. While any vbucket
    is lost, the others are still balanced and the exit status is 1.

    Example:
      stripeplan rebalance --add a,b,zone=r1 --add c,d,zone=r2 -o map.json
      stripeplan rebalance map.json --add e,zone=r1 --remove b -o new.json
      stripeplan rebalance map.json --remove b -o new.json --moves moves.json
    """
    if topology is None and (zone or tier):
        raise InputError("--zone and --tier go with --topology; give a node's zone as a,zone=r1")
    start = _starting_map(file, count, replicas, host)
    dead = names_in(failed)
    current = failover(start, dead)
    nodes = current.nodes
    if topology is not None:
        listed = nodes_from(read_topology(topology), zone, tier or DEFAULT_TIER)
        barred = {node.name for node in nodes if node.barred}
        nodes = tuple(
            attrs.evolve(node, barred=node.name in barred)
            for node in listed
            if node.name not in dead
        )
    bars = dict.fromkeys(names_in(bar), True)
    if both := [name for name in names_in(unbar) if name in bars]:
        raise InputError(f"node {both[0]!r} is given to both --bar and --unbar")
    bars |= dict.fromkeys(names_in(unbar), False)
    wanted = edited_nodes(nodes, add or [], names_in(remove), change or [], bars)
    result = vbuckets.rebalance(
        current,
        with_preference_of(start.nodes if prefer is None else (), wanted),
        replicas=replicas,
        accept_loss=accept_loss,
        prefer=parse_zone(prefer, nodes) if prefer else None,
        max_copies=max_copies,
    )

    outputs = []
    if moves is not None:
        outputs.append(Output("--moves", moves, json.dumps(result.report()) + "\n", _EARLIER_MOVES))
    # The map is written after the moves, which cannot be worked out again once it is replaced.
    if output is not None:
        in_place = file is not None and _holds_the_input(output, file, start, host)
        outputs.append(Output("--output", output, result.map.to_json() + "\n", in_place=in_place))
    if as_json:
        outputs.append(Output("--json", "-", result.to_json() + "\n"))
    write_outputs(outputs, [file, topology], force)
    if not any(is_stdout(each.path) for each in outputs):
        _print_loads(result)
        _print_moves(result)
        if output is None and result.map != current:
            note("The new map was not saved; write it with -o FILE.")
    if result.remaining:
        note(f"Copies left for later steps: {result.remaining:,}. Run again on the new map.")
    if unmet := [] if result.remaining else list(map(str, result.barred_actives)):
        note(
            f"A barred node is active for {counted(len(unmet), 'vbucket')} that only barred nodes "
            f"hold: {some_of(unmet, 8)}. Add a replica, or put the barred nodes in one zone."
        )
    if lost := result.map.lost:
        note(
            f"{counted(len(lost), 'vbucket')} lost every copy: {some_of(list(map(str, lost)), 8)}. "
            "Restore the data, or start afresh there with --accept-loss."
        )
    exit_if_refused(lost or unmet)


def _holds_the_input(output: str, file: str, start: VBucketMap, host: str | None) -> bool:
    """Whether `output` is the map that was read, which its successor may replace."""
    if is_stdout(output) or not os.path.isfile(output):
        return False
    if file != "-":
        return same_file(file, output)
    try:
        return _read_map(output, host) == start
    except InputError:
        return False


def _read_map(file: str, host: str | None) -> VBucketMap:
    return read_file(file, lambda text: VBucketMap.from_json(text, host), MAX_JSON_BYTES)


def _starting_map(
    file: str | None, count: int | None, replicas: int | None, host: str | None
) -> VBucketMap:
    if file is None:
        return VBucketMap.empty(
            1024 if count is None else count, 1 if replicas is None else replicas
        )
    if count is not None:
        raise InputError("--vbuckets is for a fresh map; leave out MAP to make one")
    current = _read_map(file, host)
    if current.forward is not None:
        note("The map has a rebalance under way; this one takes its place.")
    return current


def _print_loads(result: Rebalance) -> None:
    headers = ("node", "zone", "weight", "copies", "share", "actives", "active share")
    rows = [
        (
            load.name,
            "/".join(path_of(load.zone)) or "-",
            load.weight,
            f"{load.copies_before} -> {load.copies}",
            f"{load.share:.1f}{'*' if load.forced else ''}",
            f"{load.actives_before} -> {load.actives}",
            f"{load.active_share:.1f}",
        )
        for load in result.loads
    ]
    print_table(headers, rows, right=headers[2:])
    for reason, names in grouped(result.forced, result.forced.__getitem__).items():
        echo(f"* {some_of(names, 5)}: {reason}")
    if preferred := [node.name for node in result.map.nodes if node.preferred]:
        echo(f"Preferred for actives: {some_of(preferred, 8)}")
    if barred := [node.name for node in result.map.nodes if node.barred]:
        echo(f"Barred from being active: {some_of(barred, 8)}")


def _print_moves(result: Rebalance) -> None:
    echo(
        "",
        f"New copies: {result.copies:,}. Changes of active node: {result.active_changes:,}, "
        f"of them in place: {result.swaps:,}.",
    )
    if shown := result.changes[:MOVES_SHOWN]:
        echo("")
        rows = [(change.vbucket, _text(change.before), _text(change.after)) for change in shown]
        print_table(("vbucket", "before", "after"), rows, right=("vbucket",))
    if more := len(result.changes) - len(shown):
        echo(f"... and {more:,} more; --moves FILE writes them all")


def _text(chain: Chain) -> str:
    return " ".join(node or "-" for node in chain)
