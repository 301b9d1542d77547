"""From a sketch, in a file or shipped with synth, to the rules that it sets on one fabric."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from synth.arrays import Bools, Ints
from synth.errors import InputError
from synth.io.arguments import plain
from synth.io.documents import brief, check_format, read_document, suggestion, validate
from synth.io.shipped import names_a_file, shipped_files
from synth.model.hardware.fabric import NO_HOST, Fabric
from synth.model.sketch import connections
from synth.model.sketch.conflicts import check_conflicts
from synth.model.sketch.patterns import permutation, pinned_paths
from synth.model.sketch.roles import RankRoles
from synth.model.sketch.rules import Rules
from synth.model.sketch.schema import VERSION, Sketch
from synth.model.sketch.taccl import is_taccl_sketch, translate

MAX_PAIRS = 1 << 30  # entries times ranks squared: each entry becomes a rank-by-rank matrix


SketchSource = str | Path | Mapping[str, Any]  # a file or its content, or the name of a shipped sketch


def load_sketch(source: SketchSource, fabric: Fabric) -> Rules:
    document, origin = (
        (plain(source), "the sketch") if isinstance(source, Mapping) else (_read(str(source)), str(source))
    )
    if is_taccl_sketch(document):
        document = translate(document, RankRoles(fabric, origin).largest_host, origin)
    return resolve_sketch(document, fabric, origin)


def _read(origin: str) -> Any:
    file = Path(origin)
    if not names_a_file(origin):
        shipped, name = shipped_files("sketches"), origin.strip().lower().replace("_", "-")
        if name not in shipped:
            raise InputError(f"{brief(origin)} is neither a file nor a shipped sketch: {suggestion(name, shipped)}")
        file = shipped[name]
    return read_document(file)


def resolve_sketch(document: Any, fabric: Fabric, origin: str) -> Rules:
    check_format(document, "sketch", VERSION, origin, required=False)
    sketch = validate(Sketch, document, origin)
    _check_size(sketch, fabric, origin)
    roles = RankRoles(fabric, origin)
    banned_pairs, banned_links, wanted = _connections(sketch, roles)
    pinned = {f"pin[{n}]": pinned_paths(pin, roles, f"pin[{n}]") for n, pin in enumerate(sketch.pin)}
    images = {f"symmetry[{n}]": permutation(each, roles, f"symmetry[{n}]") for n, each in enumerate(sketch.symmetry)}
    header = {"format": sketch.format, "version": sketch.version}
    rules = Rules(
        banned_pairs={entry: pairs for entry, pairs in banned_pairs.items() if pairs.any()},
        banned_links=banned_links,
        passive_switches=_passive_switches(sketch, fabric),
        exits=connections.exits(sketch.relays, roles),
        max_hops=sketch.longest_path,
        pinned={entry: paths for entry, paths in pinned.items() if paths},
        symmetry={entry: image for entry, image in images.items() if (image != np.arange(len(image))).any()},
        chunks=sketch.chunks,
        size=sketch.size,
        document=header | sketch.model_dump(mode="json", by_alias=True, exclude_unset=True),
        origin=origin,
    )
    check_conflicts(rules, wanted, roles)
    return rules


def _check_size(sketch: Sketch, fabric: Fabric, origin: str) -> None:
    entries = len(sketch.keep) + len(sketch.forbid) + len(sketch.relays) + len(sketch.switch_groups)
    most = MAX_PAIRS // fabric.rank_count**2
    if entries > most:
        raise InputError(
            f"{origin}: {entries:,} entries under keep, forbid, relays and switch_groups, where the limit on "
            f"{fabric.rank_count:,} ranks is {most:,}: merge entries by listing several roles in one"
        )


def _passive_switches(sketch: Sketch, fabric: Fabric) -> dict[str, Ints]:
    """NVLS is the work of a host's switches, or of all switches where the model has no network between hosts."""
    able = (fabric.can_multicast | fabric.can_reduce) & (np.arange(fabric.node_count) >= fabric.rank_count)
    inside = (fabric.host_of != NO_HOST) | (len(fabric.hosts) <= 1)
    chosen = {"nvls": able & inside & (not sketch.nvls), "collnet": able & ~inside & (not sketch.collnet)}
    return {entry: np.flatnonzero(switches) for entry, switches in chosen.items() if switches.any()}


def _connections(sketch: Sketch, roles: RankRoles) -> tuple[dict[str, Bools], dict[str, Ints], dict[str, Bools]]:
    """By entry: the banned pairs, the banned links, and the pairs that it asks to use."""
    banned: dict[str, Bools] = {}
    links: dict[str, Ints] = {}
    wanted: dict[str, Bools] = {}
    kept, narrowed, relayed = roles.no_pairs(), roles.no_pairs(), roles.no_pairs()
    for number, keep in enumerate(sketch.keep):
        entry = f"keep[{number}]"
        wanted[entry] = connections.selected_pairs(keep, roles, entry)
        kept |= wanted[entry]
        narrowed |= connections.scope_of(keep, roles)
    banned["keep"] = narrowed & ~kept
    for number, forbid in enumerate(sketch.forbid):
        entry = f"forbid[{number}]"
        if forbid.link is None:
            banned[entry] = connections.selected_pairs(forbid, roles, entry)
        else:
            links[entry] = connections.forbidden_links(forbid, roles, entry)
    for number, relay in enumerate(sketch.relays):
        entry = f"relays[{number}]"
        wanted[entry] = connections.relayed_pairs(relay, roles, entry)
        relayed |= wanted[entry]
    if sketch.relays:
        banned["relays"] = ~roles.same_host & ~relayed
    return banned | connections.switch_bans(sketch, roles), links, wanted
