"""All of a program's buffers as one row of numbered slots."""

from synth.errors import CheckError, InputError
from synth.gpu.device.program import INPUT, OUTPUT, SCRATCH, DeviceProgram, Pointer

MOST_SLOTS = 10_000_000
_NAMES = {INPUT: "input", OUTPUT: "output", SCRATCH: "scratch"}


def require_within(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(
            f"this program has at least {count:,} {what}, and the limit is {most:,}: "
            "use fewer ranks, chunks or instances, or a smaller size"
        )


class BufferMap:
    """In place, the input and the output overlap as in NCCL: the smaller is the rank's own shard of the larger."""

    def __init__(self, program: DeviceProgram) -> None:
        collective, self._tiles = program.collective, program.tiles
        self.count, self.per_shard = 0, program.chunks_per_shard * program.tiles
        self._buffers: dict[tuple[int, str], range] = {}
        shards = max(collective.source_counts.sum(), collective.sink_counts.sum())
        require_within(int(shards) * self.per_shard, MOST_SLOTS, "buffer slots")
        sides = {INPUT: collective.sources, OUTPUT: collective.sinks}
        # Those that make up each rank's input and output.
        self.shards = {buffer: collective.shards_by_rank(side).tolist() for buffer, side in sides.items()}
        for rank in range(collective.rank_count):
            (inner, small), (outer, large) = sorted(((self.shards[b][rank], b) for b in sides), key=lambda s: len(s[0]))
            whole = self._add(rank, large, len(outer) * self.per_shard)
            if program.in_place and (len(inner) == len(outer) or collective.name in ("broadcast", "reduce")):
                self._buffers[rank, small] = whole  # also where a rank only gives or only takes
            elif program.in_place and inner:
                self._buffers[rank, small] = whole[outer.index(inner[0]) * self.per_shard :][: self.per_shard]
            else:
                self._add(rank, small, len(inner) * self.per_shard)
        for (rank, buffer), chunks in program.buffers.items():
            self._add(rank, buffer, chunks * program.tiles)

    def slots(self, start: Pointer, length: int, where: str) -> range:
        rank, buffer, first = start
        whole = self._buffers.get((rank, buffer), range(0))
        if not 0 <= first <= len(whole) - length:
            chunks, used = len(whole) // self._tiles, f"{first // self._tiles}:{-(-(first + length) // self._tiles)}"
            raise CheckError(
                f"{where} is out of bounds: it uses {_buffer_name(rank, buffer)}[{used}], "
                f"and that buffer has {chunks} chunk{'s' * (chunks != 1)}"
            )
        return range(whole.start + first, whole.start + first + length)

    def of_caller(self, rank: int, buffer: str) -> range:
        """The slots of a rank's INPUT or OUTPUT."""
        return self._buffers[rank, buffer][: len(self.shards[buffer][rank]) * self.per_shard]

    def name(self, slot: int) -> str:
        """In place, a slot is named after the larger of the two buffers."""
        (rank, buffer), whole = next(entry for entry in self._buffers.items() if slot in entry[1])
        chunk, tile = divmod(slot - whole.start, self._tiles)
        return f"{_buffer_name(rank, buffer)}[{chunk}]" + f" (tile {tile})" * (self._tiles > 1)

    def _add(self, rank: int, buffer: str, length: int) -> range:
        self._buffers[rank, buffer] = range(self.count, self.count + length)
        self.count += length
        require_within(self.count, MOST_SLOTS, "buffer slots")
        return self._buffers[rank, buffer]


def _buffer_name(rank: int, buffer: str) -> str:
    return f"rank {rank}'s {_NAMES.get(buffer, buffer)}"
