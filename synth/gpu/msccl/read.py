"""Read MSCCL XML, whoever wrote it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from synth.errors import CheckError, InputError
from synth.gpu.device.program import DeviceProgram
from synth.gpu.loaded import RuntimeFile, SizeRange
from synth.gpu.msccl.algo import Algo, parse_algo
from synth.gpu.msccl.interpreter import Interpreter, slot_widths
from synth.gpu.msccl.limits import byte_range, common_faults, placements, syntax_faults, target_faults
from synth.gpu.msccl.runtimes import XML_TARGETS, loops_per_buffer, tile_bytes, tiling
from synth.gpu.targets import Target
from synth.model.collective.standard import ROOTED, standard

_WIDEST_ELEMENT = 8
_TELLING_TILES = 9  # one more than the deepest connection holds


def read_msccl(text: str, origin: str, target: Target | None = None, root: int = 0) -> RuntimeFile:
    """With no target, the file is judged as the first runtime that loads it would run it."""
    if target is not None and target.format != "msccl":
        names = ", ".join(each.name for each in XML_TARGETS)
        raise InputError(f"{origin} is MSCCL XML, which {target.runtime} does not load: use one of {names}")
    targets = XML_TARGETS if target is None else (target,)
    return _XmlFile(origin, parse_algo(text, origin), next(syntax_faults(text), None), targets, root)


@dataclass(frozen=True, eq=False)
class _XmlFile:
    origin: str
    algo: Algo
    syntax_fault: str | None
    targets: tuple[Target, ...]
    root: int

    @property
    def rank_count(self) -> int:
        return self.algo.rank_count

    @property
    def only_sums(self) -> bool:
        return False

    @property
    def size_range(self) -> SizeRange:
        least, most = byte_range(self.algo, self.runtime)
        loops = loops_per_buffer(self.algo.collective, self.rank_count)
        return SizeRange(least * loops, None if most is None else most * loops, self._chunks_per_buffer)

    def check_limits(self) -> tuple[str, ...]:
        if self.syntax_fault:
            raise CheckError(f"{self.origin}: {self.syntax_fault}")
        remarks = [
            f"{target.runtime} ({target.name}) " + (f"cannot use it: {fault}" if fault else "loads it")
            for target, fault in self._faults.items()
        ]
        if all(self._faults.values()):
            raise CheckError(f"{self.origin}: {'; '.join(remarks)}")
        for most in {self._cut(size)[1] for size in self.telling_sizes()}:
            try:
                slot_widths(self.algo, most)
            except CheckError as error:
                raise CheckError(f"{self.origin}: {error}: compare `send`, `recv` and `cnt` at both ends") from None
        blocks = max(len(gpu.blocks) for gpu in self.algo.gpus)
        if blocks > self.runtime.blocks:
            remarks.append(f"a rank has {blocks} blocks, and may hang on a GPU that cannot hold them all at once")
        if self.algo.collective in ROOTED:
            remarks.append(f"checked for root {self.root}; the file names no root, and runs for calls with any")
        return tuple(remarks)

    def telling_sizes(self) -> tuple[int, ...]:
        chunks, tile = self.algo.chunks_per_loop, self._tile_bytes
        least, most = byte_range(self.algo, self.runtime)
        low = max(1, -(-least // chunks))
        high = max(low, _TELLING_TILES * tile if most is None else most // chunks)
        # The smallest chunk, those at which each length of step is first cut in two, and one of several tiles.
        wanted = chain(
            [_WIDEST_ELEMENT], (tile // (n - 1) for n in self._lengths if n > 1), [tile, _TELLING_TILES * tile]
        )
        by_cut: dict[tuple[int, int], int] = {}
        for chunk in wanted:
            inside = min(max(chunk, low), high)
            rounded = inside - inside % _WIDEST_ELEMENT
            size = (rounded if rounded >= low else inside) * self._chunks_per_buffer
            by_cut.setdefault(self._cut(size), size)
        return tuple(sorted(by_cut.values()))

    def programs(self, size: int, calls: int, most_tiles: int) -> tuple[DeviceProgram, ...]:
        tiles, most = self._cut(size)
        collective = standard(self.algo.collective, self.rank_count, size, self.root)
        return tuple(
            Interpreter(self.algo, collective, in_place, min(tiles, most_tiles), most).program(calls)
            for in_place in placements(self.algo, self.runtime)
        )

    def timed_program(self, size: int) -> tuple[DeviceProgram, int]:
        return self.programs(size, 1, 1)[0], self._cut(size)[0]

    @cached_property
    def _faults(self) -> dict[Target, str | None]:
        if fault := next(common_faults(self.algo), None):
            raise CheckError(f"{self.origin}: {fault}")
        return {target: next(target_faults(self.algo, target), None) for target in self.targets}

    @cached_property
    def runtime(self) -> Target:
        return next((target for target, fault in self._faults.items() if fault is None), self.targets[0])

    @cached_property
    def _lengths(self) -> list[int]:
        steps = (step for gpu in self.algo.gpus for block in gpu.blocks for step in block.steps)
        return sorted({1, *(step.length for step in steps if step.kind != "nop")})

    @property
    def _tile_bytes(self) -> int:
        runtime = self.runtime  # first, as it refuses an unknown protocol
        return tile_bytes(self.algo.protocol, runtime)

    @property
    def _chunks_per_buffer(self) -> int:
        return self.algo.chunks_per_loop * loops_per_buffer(self.algo.collective, self.rank_count)

    def _cut(self, size: int) -> tuple[int, int]:
        """The tiles of a chunk, and the most chunks in a message."""
        runtime = self.runtime  # first, as it refuses an unknown protocol
        tiles, most = tiling(size, self._chunks_per_buffer, self.algo.protocol, runtime)
        return tiles, min(most, self._lengths[-1])
