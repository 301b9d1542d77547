"""A group of renamings under which a schedule repeats itself."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from synth.arrays import Ints


@dataclass(frozen=True, eq=False)
class Symmetry:
    """Commuting permutations of a fabric's nodes. No element of their group but the identity fixes a rank."""

    generators: Ints  # generator by node

    @classmethod
    def none(cls, node_count: int) -> Symmetry:
        return cls(np.zeros((0, node_count), np.int64))

    @cached_property
    def elements(self) -> Ints:
        """Every element of the group, the identity first. An element is known by where it sends node 0."""
        table = np.arange(self.generators.shape[1])[None, :]
        for generator in self.generators:
            known = set(table[:, 0].tolist())
            cosets = [table]
            while int(generator[cosets[-1][0, 0]]) not in known:
                cosets.append(generator[cosets[-1]])
            table = np.concatenate(cosets)
        return table

    @property
    def order(self) -> int:
        return len(self.elements)


def rename_chunks(
    elements: Ints, element: Ints, chunks: Ints, rank_count: int, rank_digits: int, chunk_count: int
) -> Ints:
    """The image of each chunk under the row of `elements` named beside it (see `Collective.rank_digits`)."""
    place = chunk_count // rank_count**rank_digits
    image: Ints = chunks % place + np.zeros_like(element)
    for _ in range(rank_digits):
        image += elements[element, chunks // place % rank_count] * place
        place *= rank_count
    return image
