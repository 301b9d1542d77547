"""A collective as plain data, for the files that carry one."""

from typing import Any

import numpy as np

from synth.errors import InputError
from synth.io.columns import Record
from synth.model.collective.collective import AllToAll, Collective
from synth.model.collective.standard import NAMES, standard

MOST_RANKS = 1 << 14
MOST_BYTES = 1 << 60


def collective_to_document(collective: Collective) -> dict[str, Any]:
    document: dict[str, Any] = {"name": collective.name, "ranks": collective.rank_count, "size": collective.size}
    if collective.root is not None:
        document["root"] = collective.root
    if not is_standard(collective):
        document |= {
            "groups": collective.groups.tolist(),
            "sources": collective.sources.tolist(),
            "sinks": collective.sinks.tolist(),
            "weights": collective.weights.tolist(),
            "rank_digits": collective.rank_digits,
        }
    if collective.batches is not None:
        document["batches"] = collective.batches.tolist()
    return document


def collective_from_document(document: object, origin: str) -> Collective:
    record = Record(document, origin, "collective")
    name, ranks = record.text("name"), record.integer("ranks", 1, MOST_RANKS)
    size = record.integer("size", 1, MOST_BYTES)
    root = record.integer("root", 0, ranks - 1) if record.has("root") else None
    if not record.has("groups"):
        try:
            return standard(name, ranks, size, root or 0)
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
    groups = record.rows("groups", 0, ranks - 1)
    if (groups.lengths == 0).any() or (np.diff(groups.row_of_value * ranks + groups.values) <= 0).any():
        raise record.error("groups", "must each list one or more different ranks, in rising order")
    sources = record.integers("sources", 0, len(groups) - 1)
    if not len(sources):
        raise record.error("sources", "must name at least one shard")
    sinks = record.integers("sinks", 0, len(groups) - 1, len(sources))
    weights = record.integers("weights", 1, MOST_BYTES, len(sources))
    digits = record.integer("rank_digits", 0, 2) if record.has("rank_digits") else 0
    batches = record.rows("batches", 0, MOST_BYTES) if record.has("batches") else None
    if batches is not None and not (len(batches) and (batches.lengths == len(sources)).all()):
        raise record.error("batches", f"must be one or more lists of {len(sources)} counts")
    return Collective(
        name, ranks, size, groups, sources, sinks, weights, root, digits, None if batches is None else batches.padded()
    )


def is_standard(collective: Collective) -> bool:
    """Whether its name, rank count, size and root say all there is to it."""
    if collective.name not in NAMES or isinstance(collective, AllToAll):
        return collective.name in NAMES
    named = standard(collective.name, collective.rank_count, collective.size, collective.root or 0)
    return (named.root, named.rank_digits) == (collective.root, collective.rank_digits) and named.has_shards_of(
        collective
    )
