"""Inputs that expose a misplaced, lost or doubled chunk, and the outputs that NumPy gives for them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from synth.arrays import Ints, offsets_of
from synth.errors import CheckError
from synth.model.collective.collective import Collective
from synth.program.plan.plan import Plan
from synth.program.slots import INPUT, OUTPUT, slot_at
from synth.runtime.operations import REDUCERS, kind_of
from synth.runtime.run_options import REFERENCE_BYTES, check_memory
from synth.runtime.transport import Array
from synth.runtime.transports.shared_memory import STAGING_BYTES

_HALF_EXACT = {"float16": 2048, "bfloat16": 256}  # each holds every whole number up to this
_HALF_FACTORS = 12  # and the product of this many doublings or halvings
_CONJUNCTIONS = ("land", "band", "prod", "min")  # of truth values


def poison(buffer: Array) -> Array:
    """Fill a buffer with what no input holds."""
    buffer.fill(np.nan if kind_of(buffer.dtype) in "fc" else 0)
    return buffer


class Sample:
    """The inputs of one call of a collective, and each shard's result."""

    def __init__(
        self,
        collective: Collective,
        shard_lengths: Ints,
        input_lengths: list[int],
        dtype: np.dtype[Any],
        op: str,
        seed: int = 0,
    ) -> None:
        self.collective, self.dtype, self.op = collective, dtype, op
        # Rounding is left in where precision allows, so that another order of reductions shows as other bits.
        self._rounds = dtype.kind in "fc" and dtype.itemsize > 2 and op in ("sum", "prod")
        self._random = np.random.default_rng(seed)
        self.inputs = [np.empty(length, dtype) for length in input_lengths]
        filled = [0] * len(self.inputs)
        self.results: list[Array] = []
        for shard, length in enumerate(shard_lengths.tolist()):
            sources = collective.sources_of(shard).tolist()
            for place, rank in enumerate(sources):
                part = self.inputs[rank][filled[rank] : filled[rank] + length]
                part[:] = self._contribution(length, place, len(sources))
                filled[rank] += length
                if place == 0:
                    self.results.append(part.astype(np.promote_types(dtype, np.float64) if self._rounds else dtype))
                else:
                    REDUCERS[op](self.results[shard], part, out=self.results[shard])
        for buffer in self.inputs:
            buffer.flags.writeable = False

    def _contribution(self, length: int, place: int, source_count: int) -> Array:
        """Random, and such that the reduction shows its loss; no reduction of them overflows a float."""
        if kind_of(self.dtype) in "biu":
            return self._whole(length, source_count)
        real = self._real(length, place, source_count)
        if self.dtype.kind == "c":
            return np.asarray(real * np.exp(1j * self._random.uniform(0.1, 1.0, length)))
        return real

    def _whole(self, length: int, source_count: int) -> Array:
        random, op, is_logical = self._random, self.op, self.dtype.kind == "b" or self.op in ("land", "lor", "lxor")
        if is_logical and op in ("lxor", "bxor"):
            return random.random(length) < 0.5
        # A few operands would saturate an "and" or an "or", so about one source decides each element.
        if is_logical:
            return np.asarray((random.random(length) < 1 / (source_count + 1)) ^ (op in _CONJUNCTIONS))
        bits = np.frombuffer(random.bytes(length * self.dtype.itemsize), self.dtype)
        if op in ("band", "bor"):
            bits = bits * (random.random(length) < 1 / source_count)
            return np.asarray(~bits if op == "band" else bits)
        return np.asarray(bits | 1)  # odd, so that no product is 0

    def _real(self, length: int, place: int, source_count: int) -> Array:
        random = self._random
        if self.op == "prod" and source_count > 1:
            direction = random.choice([-1.0, 1.0], length)
            if self._rounds:
                return np.asarray(np.exp(direction * random.uniform(0.05, 0.3, length)))
            takes_turn = (np.arange(length) + place) % -(-source_count // _HALF_FACTORS) == 0
            return np.asarray(random.choice([-1.0, 1.0], length) * np.exp2(direction * takes_turn))
        if self.dtype.itemsize == 2:
            most = _HALF_EXACT[self.dtype.name] // (source_count if self.op == "sum" else 1)
            return random.integers(1, most, length, endpoint=True)
        return random.random(length) + 1

    def matches(self, found: Array, shard: int) -> Array:
        """By element: whether it is the shard's result, in any order of reductions."""
        expected = self.results[shard]
        reductions = int(self.collective.source_counts[shard]) - 1
        if not (self._rounds and reductions):
            return np.asarray(found == expected)
        roundings = reductions * (4 if self.dtype.kind == "c" else 2)
        return np.isclose(found, expected, rtol=roundings * float(np.finfo(self.dtype).eps), atol=0)


class Reference(Sample):
    """A sample for a plan, whose ranks must also agree bit for bit."""

    def __init__(self, plan: Plan, elements: int, dtype: np.dtype[Any], op: str, *, all_ranks: bool = True) -> None:
        """`elements` is the most in any rank's input or output. Shards are rounded down, but never to nothing.

        With `all_ranks`, this machine also needs memory for every output and every staging buffer.
        """
        largest = int(plan.collective.largest_weight)
        weights, kinds = np.unique(plan.collective.weights, return_inverse=True)
        self.plan = plan
        self.shard_lengths = np.array([max(1, elements * weight // largest) for weight in weights.tolist()])[kinds]
        inputs, self.output_lengths = (
            [int(self.shard_lengths[plan.shards_in(process, buffer)].sum()) for process in range(len(plan.programs))]
            for buffer in (INPUT, OUTPUT)
        )
        self.bytes = max(*inputs, *self.output_lengths) * dtype.itemsize  # in the largest input or output
        results = self.shard_lengths.sum(dtype=float) * 8 + float(self.shard_lengths.max()) * REFERENCE_BYTES
        held = sum(self.output_lengths) * dtype.itemsize + len(inputs) * min(2 * STAGING_BYTES, 4 * self.bytes)
        check_memory(sum(inputs) * dtype.itemsize + results + (held if all_ranks else self.bytes))
        super().__init__(plan.collective, self.shard_lengths, inputs, dtype, op)

    def compare(self, outputs: list[Array]) -> int:
        """Raise CheckError at the first wrong element; return how many were compared."""
        first: dict[int, tuple[int, Array]] = {}  # by shard: a rank, and its output
        for rank, output in enumerate(outputs):
            for place, shard, found in self.shards_of(rank, output):
                model, bits = first.setdefault(shard, (rank, found))
                if model != rank and np.array_equal(found, bits):
                    continue
                self.check_shard(rank, place, shard, found)
                if not self.plan.any_order:
                    self._require(
                        found == bits, rank, place, found, bits, f"rank {model}, reducing in another order, has"
                    )
        return sum(map(len, outputs))

    def shards_of(self, rank: int, output: Array) -> Iterator[tuple[int, int, Array]]:
        """Each shard in a rank's output: its place there, its number and its elements."""
        shards = self.plan.shards_in(rank, OUTPUT)
        starts = offsets_of(self.shard_lengths[shards]).tolist()
        for place, shard in enumerate(shards.tolist()):
            yield place, shard, output[starts[place] : starts[place + 1]]

    def check_shard(self, rank: int, place: int, shard: int, found: Array) -> None:
        self._require(self.matches(found, shard), rank, place, found, self.results[shard], "NumPy gives")

    def _require(self, right: Array, rank: int, place: int, found: Array, expected: Array, authority: str) -> None:
        if right.all():
            return
        element, count = int(right.argmin()), self.plan.chunks_per_shard
        shard = int(self.plan.shards_in(rank, OUTPUT)[place])
        starts = offsets_of(len(found) // count + (np.arange(count) < len(found) % count))
        part = int(np.searchsorted(starts, element, side="right")) - 1
        program = self.plan.programs[rank]
        writers = program.chunks.row_of_value[program.dst == slot_at(OUTPUT, place * count + part)]
        source = f"it was written by {self.plan.describe(rank, writers[-1])}" if len(writers) else "no step writes it"
        raise CheckError(
            f"rank {rank} has a wrong result in chunk {shard * count + part}: element {element - starts[part]} "
            f"is {found[element]!s} where {authority} {expected[element]!s}; {source}"
        )
