"""The algorithms by name."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from synth.model.collective.collective import Collective
from synth.model.sketch.rules import Rules
from synth.solve.baselines import direct, hierarchical, in_network, logarithmic, meshes, rings
from synth.solve.baselines.contest import Contest
from synth.solve.baselines.exchange import Exchange
from synth.solve.baselines.layout import Layout, layout_of
from synth.solve.baselines.pattern import Pattern, Traffic
from synth.solve.budget import Budget
from synth.solve.draft import Draft
from synth.solve.problem.limits import Limits
from synth.solve.problem.network import Network

# Those that most often win come first, so that their times prune the rest.
_ALGORITHMS: dict[str, Callable[[Layout, Traffic], Iterator[Pattern | Exchange]]] = {
    "hierarchical": hierarchical.hierarchical,
    "nvls": in_network.nvls,
    "collnet": in_network.collnet,
    "dimensional": meshes.dimensional,
    "multi-ring": rings.multi_ring,
    "ring": rings.ring,
    "all-pairs": direct.all_pairs,
    "pairwise": direct.pairwise,
    "recursive-doubling": logarithmic.recursive_doubling,
    "halving-doubling": logarithmic.halving_doubling,
    "pat": logarithmic.pat,
    "bruck": logarithmic.bruck,
    "double-binary-tree": logarithmic.double_binary_tree,
    "binomial-tree": logarithmic.binomial_tree,
    "chain": rings.chain,
    "reduce-to-root": direct.reduce_to_root,
}
NAMES = tuple(_ALGORITHMS)
_SECONDS_A_PAIR = 3e-8  # of ranks, to lay an algorithm out


def best_baseline(
    name: str, networks: Sequence[Network], collective: Collective, rules: Rules, limits: Limits,
    *, chunks: int | None, budget: Budget, to_beat: float = math.inf,
) -> Draft | None:  # fmt: skip
    """The fastest variant of an algorithm. `networks` are the foldings that it may use, the most symmetric first.

    None where it is not defined, is too large, cannot obey the sketch or cannot beat `to_beat`.
    """
    traffic = Traffic.of(collective)
    if chunks is not None and chunks * collective.shard_count % collective.rank_count:
        networks = [network for network in networks if network.symmetry.order == 1]
    if not networks:
        return None
    layout = layout_of(networks[0])
    budget.spend(_SECONDS_A_PAIR * layout.count**2)
    contest = Contest(layout, networks, collective, rules, limits, chunks, budget, to_beat)
    for variant in _ALGORITHMS[name](layout, traffic):
        if isinstance(variant, Exchange):
            contest.enter_exchange(variant)
        else:
            contest.enter_pattern(variant, traffic)
        if not budget.left and contest.has_entrant:
            break
    return contest.winner
