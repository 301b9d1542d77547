"""What an algorithm's function is handed. Each transfer is tried on symbols at once, so a mistake shows at its line."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from operator import index
from typing import NamedTuple

import numpy as np

from synth.arrays import Ragged
from synth.errors import CheckError, InputError
from synth.io.arguments import whole_number
from synth.io.documents import brief, suggestion
from synth.io.wording import first_few
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.solve.algorithm.steps import UntimedTransfers

_WHOLE = (int, Integral)  # the first is much quicker to test for
MOST_HOPS = 2_000_000  # chunks carried, summed over all transfers


class _SlotContent(NamedTuple):
    """What a slot holds."""

    ranks: int  # a bit for each contribution
    operands: tuple[int, ...]  # those reduced since the slot was last read, each a rank or the number of a sum
    place: str  # of the transfer that last wrote it


_EMPTY = _SlotContent(0, (), "")


class Algorithm:
    """Collects the transfers of an algorithm. They mean what running them one by one would compute."""

    def __init__(self, fabric: Fabric, collective: Collective, chunks: int | None = None) -> None:
        self.ranks, self.collective, self.size = fabric.rank_count, collective.name, collective.size
        self.root, self.shards = collective.root, collective.shard_count
        self._fabric, self._wanted, self._fixed_chunks, self._chunks = fabric, collective, chunks, chunks or 1
        groups = [sum(1 << rank for rank in group) for group in collective.groups.tolist()]
        self._contributors = [groups[group] for group in collective.sources.tolist()]  # by shard
        self._nodes, self._keeps = fabric.node_count, fabric.can_multicast.tolist()
        self._slots: dict[int, _SlotContent] = {}
        self._sums: dict[frozenset[int], int] = {}
        self._rows: list[tuple[int, int, bool, int]] = []  # sender, receiver, whether it reduces, and step
        self._carried: list[list[int]] = []
        self._contents: list[int] = []
        self._places: list[str] = []
        self._step = 0
        self._in_flight: list[tuple[int, list[_SlotContent]]] | None = (
            None  # while a step is open: rows, and what they read
        )
        self._any_order = False

    @property
    def chunks_per_shard(self) -> int:
        return self._chunks

    def split(self, chunks_per_shard: int) -> None:
        """Cut each shard into this many chunks. It comes before the first transfer."""
        place = _caller()
        count = whole_number(f"{place}: the number of chunks", chunks_per_shard, 1, MOST_HOPS)
        if self._rows:
            raise InputError(f"{place}: chunks have been sent already: call split before the first transfer")
        if self._fixed_chunks not in (None, count):
            raise InputError(f"{place}: this asks for {count} chunks, and the options for {self._chunks}: drop one")
        self._chunks = count

    def shard(self, number: int) -> range:
        """The ids of a shard's chunks."""
        return range(number * self._chunks, (number + 1) * self._chunks)

    def sources(self, shard: int) -> list[int]:
        """The ranks that contribute to a shard."""
        return [*map(int, self._wanted.sources_of(self._shard_number(shard)))]

    def sinks(self, shard: int) -> list[int]:
        """The ranks that need a shard."""
        return [*map(int, self._wanted.sinks_of(self._shard_number(shard)))]

    def copy(self, src: int | str, dst: int | str, chunks: int | Iterable[int]) -> None:
        """One message, which replaces what `dst` holds of these chunks."""
        self._send(src, dst, chunks, False, _caller())

    def reduce(self, src: int | str, dst: int | str, chunks: int | Iterable[int]) -> None:
        """One message, which is added to what `dst` holds of these chunks."""
        self._send(src, dst, chunks, True, _caller())

    @contextmanager
    def step(self) -> Iterator[None]:
        """The transfers inside all carry what their senders held before it, so that ranks can exchange sums."""
        if self._in_flight is not None:
            raise InputError(f"{_caller(3)}: a step cannot lie inside another: end that one first")
        in_flight = self._in_flight = []
        try:
            yield
        finally:
            self._in_flight, self._step = None, self._step + 1
        self._refuse_races([row for row, _ in in_flight])
        for row, sums in in_flight:
            self._deliver(row, sums)

    def allow_any_order(self) -> None:
        """Accept ranks that add in different orders, although their floating-point results can then differ."""
        self._any_order = True

    def _send(self, src: int | str, dst: int | str, chunks: int | Iterable[int], reduce: bool, place: str) -> None:
        src, dst, ids = self._node(src, place), self._node(dst, place), self._ids(chunks, place)
        if not ids or (src == dst and not reduce):
            return
        if dst >= self.ranks and not (self._fabric.can_reduce if reduce else self._fabric.can_multicast)[dst]:
            raise CheckError(f"{place}: {self._name(dst)} cannot {'reduce' if reduce else 'multicast'}: send to a rank")
        if len(self._contents) + len(ids) > MOST_HOPS:
            raise InputError(f"{place}: more than the limit of {MOST_HOPS:,} chunks are sent: use fewer chunks")
        sums = [self._read(src, chunk) for chunk in ids]
        if _EMPTY in sums:
            chunk = self._chunk_name(ids[sums.index(_EMPTY)])
            when = "yet" if self._in_flight is None else "before this step"
            raise CheckError(f"{place}: {self._name(src)} sends {chunk}, which it does not hold {when}")
        self._rows.append((src, dst, reduce, self._step))
        self._carried.append(ids)
        self._places.append(place)
        self._contents += [each.operands[0] for each in sums]
        if self._in_flight is None:
            self._deliver(len(self._rows) - 1, sums)
            self._step += 1
        else:
            self._in_flight.append((len(self._rows) - 1, sums))

    def _shard_number(self, shard: int) -> int:
        return whole_number(f"{_caller(3)}: the shard", shard, 0, self.shards - 1)

    def _node(self, node: object, place: str) -> int:
        if not isinstance(node, str):
            if isinstance(node, _WHOLE) and 0 <= int(node) < self.ranks:
                return int(node)
            raise InputError(f"{place}: {brief(node)} is not a rank: use 0 to {self.ranks - 1}")
        if node not in self._fabric.node_index:
            raise InputError(
                f"{place}: {self._fabric.name} has no {brief(node)}: {suggestion(node, self._fabric.nodes)}"
            )
        return self._fabric.node_index[node]

    def _ids(self, chunks: int | Iterable[int], place: str) -> list[int]:
        listed, count = list(chunks) if isinstance(chunks, Iterable) else [chunks], self._wanted.shard_count
        try:
            ids = sorted(map(index, listed))
        except TypeError:
            raise InputError(f"{place}: chunks are given by a whole number, or a list of them") from None
        if ids and not 0 <= ids[0] <= ids[-1] < count * self._chunks:
            raise InputError(
                f"{place}: there is no chunk {ids[0] if ids[0] < 0 else ids[-1]}: use 0 to {count * self._chunks - 1}, "
                "or split the shards into more"
            )
        if len(set(ids)) < len(ids):
            twice = next(chunk for at, chunk in enumerate(ids) if chunk == ids[at + 1])
            raise CheckError(f"{place}: {self._chunk_name(twice)} is listed twice in one transfer")
        return ids

    def _held(self, node: int, chunk: int) -> _SlotContent:
        if held := self._slots.get(chunk * self._nodes + node):
            return held
        return _SlotContent(1 << node, (node,), "") if self._contributors[chunk // self._chunks] >> node & 1 else _EMPTY

    def _read(self, node: int, chunk: int) -> _SlotContent:
        """The reductions since the last read become one operand."""
        held = self._held(node, chunk)
        if len(held.operands) > 1:
            number = self._sums.setdefault(frozenset(held.operands), self._nodes + len(self._sums))
            held = self._slots[chunk * self._nodes + node] = _SlotContent(held.ranks, (number,), held.place)
        if not self._keeps[node]:
            self._slots[chunk * self._nodes + node] = _EMPTY
        return held

    def _deliver(self, row: int, sums: list[_SlotContent]) -> None:
        (src, dst, reduce, _), place = self._rows[row], self._places[row]
        for chunk, (ranks, operands, _) in zip(self._carried[row], sums, strict=True):
            held = self._held(dst, chunk) if reduce else _EMPTY
            if twice := held.ranks & ranks:
                swap = self._in_flight is None and any(each[:3] == (dst, src, True) for each in self._rows[:row])
                raise CheckError(
                    f"{place}: {self._name(src)} adds {self._chunk_name(chunk)} to that of {self._name(dst)}, and both "
                    f"hold the contribution of {_ranks(twice)}, which would count twice"
                    + ". If the two are meant to exchange their sums, put both transfers in one step"
                    * swap
                )
            self._slots[chunk * self._nodes + dst] = _SlotContent(held.ranks | ranks, held.operands + operands, place)

    def _refuse_races(self, rows: list[int]) -> None:
        first: dict[tuple[int, int], int] = {}
        for row in rows:
            _, dst, reduce, _ = self._rows[row]
            for chunk in self._carried[row]:
                other = first.setdefault((dst, chunk), row)
                if other != row and not (reduce and self._rows[other][2]):
                    raise CheckError(
                        f"{self._places[row]}: in one step, {self._name(dst)} gets {self._chunk_name(chunk)} from both "
                        f"{self._name(self._rows[other][0])} and {self._name(self._rows[row][0])}, and a copy would "
                        "replace the other: put them in different steps"
                    )

    def _orders_differ(self, origin: str) -> bool:
        """Raises unless every rank ends with all that it needs."""
        differ, wanted = False, self._wanted
        for shard, whole in enumerate(self._contributors):
            sinks = wanted.sinks_of(shard).tolist()
            for chunk in self.shard(shard):
                model = self._read(sinks[0], chunk)
                for rank in sinks:
                    held = self._read(rank, chunk)
                    if held.ranks == whole and (held.operands == model.operands or self._any_order):
                        differ = differ or held.operands != model.operands
                        continue
                    ending = f"{held.place or origin}: {self._name(rank)} ends with"
                    if held.ranks == whole:
                        raise CheckError(
                            f"{ending} {self._chunk_name(chunk)} added in another order than on rank {sinks[0]}, so "
                            "their floating-point results can differ. To accept that, call allow_any_order, or import "
                            "with --any-order"
                        )
                    if not held.ranks:
                        raise CheckError(f"{ending}out {self._chunk_name(chunk)}, which no transfer brings")
                    last = "This transfer is the last to write it" if held.place else "No transfer writes it"
                    lost = _ranks(whole & ~held.ranks)
                    raise CheckError(f"{ending} {self._chunk_name(chunk)} short of the contribution of {lost}. {last}")
        return differ

    def _name(self, node: int) -> str:
        return f"rank {node}" if node < self.ranks else f"switch {self._fabric.nodes[node]}"

    def _chunk_name(self, chunk: int) -> str:
        return f"chunk {chunk}" + f" (of shard {chunk // self._chunks})" * (
            1 not in (self._chunks, self._wanted.shard_count)
        )


class WrittenAlgorithm(NamedTuple):
    """An algorithm that computes its collective."""

    origin: str
    chunks_per_shard: int
    steps: UntimedTransfers
    places: list[str]  # by row of `steps`
    any_order: bool  # its ranks add in different orders


def send_at(
    algorithm: Algorithm, place: str, src: int | str, dst: int | str, chunks: Iterable[int], *, reduce: bool
) -> None:
    """A transfer that stands in a file, and not on a line of Python."""
    algorithm._send(src, dst, chunks, reduce, place)


def finished(algorithm: Algorithm, origin: str) -> WrittenAlgorithm:
    any_order = algorithm._orders_differ(origin)
    src, dst, reduce, step = np.array(algorithm._rows, np.int64).reshape(-1, 4).T
    chunks, contents = Ragged.from_rows(algorithm._carried), np.array(algorithm._contents, np.int64)
    steps = UntimedTransfers(algorithm._nodes, src, dst, chunks, reduce.astype(bool), step, contents)
    return WrittenAlgorithm(origin, algorithm.chunks_per_shard, steps, algorithm._places, any_order)


def _caller(depth: int = 2) -> str:
    frame = sys._getframe(depth)
    return sys.intern(f"{frame.f_code.co_filename}, line {frame.f_lineno}")


def _ranks(bits: int) -> str:
    ranks = [rank for rank in range(bits.bit_length()) if bits >> rank & 1]
    return f"rank{'s' * (len(ranks) > 1)} {first_few(ranks)}"
