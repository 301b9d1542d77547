"""A sketch applied to one fabric: plain data, which the solver satisfies and the verifier checks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from synth.arrays import Bools, Ints
from synth.model.hardware.fabric import Fabric


@dataclass(frozen=True, eq=False)
class Rules:
    """The keys of the mappings name sketch entries as their writer knows them, such as `forbid[2]`.

    `Rules()` restricts nothing.
    """

    # By entry, a rank-by-rank matrix: true where the first rank may not send a transfer to the second.
    banned_pairs: Mapping[str, Bools] = field(default_factory=dict)
    # By entry, the links that no transfer may use.
    banned_links: Mapping[str, Ints] = field(default_factory=dict)
    # By entry, the switches that may only pass transfers through, although they could reduce or multicast.
    passive_switches: Mapping[str, Ints] = field(default_factory=dict)
    # `exits[owner, sender]`: may `sender`, a rank of the owner's host, send a chunk whose only source is `owner`
    # to a node outside that host?
    exits: Bools | None = None
    # The most transfers that carry any contribution from its source to a rank that needs it.
    max_hops: int | None = None
    # By entry, paths of ranks. What `path[0]` contributes reaches `path[-1]` along exactly these transfers, in every
    # shard that has a single source or a single sink.
    pinned: Mapping[str, tuple[tuple[int, ...], ...]] = field(default_factory=dict)
    # By entry, a permutation of the ranks. Where all ranks play the same part in the collective, it maps the set of
    # (chunk, sending rank, receiving rank) onto itself.
    symmetry: Mapping[str, Ints] = field(default_factory=dict)
    chunks: int | None = None
    size: int | None = None
    # The sketch as plain data, which a schedule file carries, and where it came from, for messages.
    document: Mapping[str, Any] | None = None
    origin: str = "the sketch"

    def yielding_to(self, size: int | None, chunks: int | None) -> "Rules":
        """Without the sketch's own size or chunk count, where the user gives one."""
        given = {"size": size, "chunks": chunks}
        document = self.document and {key: value for key, value in self.document.items() if given.get(key) is None}
        return replace(
            self, size=None if size else self.size, chunks=None if chunks else self.chunks, document=document
        )

    def usable(self, fabric: Fabric) -> Fabric:
        """The fabric without the abilities of the passive switches."""
        if not self.passive_switches:
            return fabric
        active = ~np.isin(np.arange(fabric.node_count), np.concatenate(list(self.passive_switches.values())))
        return replace(fabric, can_multicast=fabric.can_multicast & active, can_reduce=fabric.can_reduce & active)

    @property
    def is_empty(self) -> bool:
        """Whether it leaves every transfer free."""
        return not (
            self.banned_pairs or self.banned_links or self.passive_switches or self.symmetry or self.limits_chunks
        )

    @property
    def limits_chunks(self) -> bool:
        """Whether a route that is allowed may still be closed to some chunks."""
        return self.exits is not None or self.max_hops is not None or bool(self.pinned)
