"""A runtime's file, whoever wrote it."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from synth.gpu.device.program import DeviceProgram
from synth.gpu.targets import Target


class SizeRange(NamedTuple):
    """Bytes of the larger buffer."""

    least: int
    most: int | None
    multiple: int  # other sizes need padding

    def spans(self, size: int) -> bool:
        return self.least <= size and (self.most is None or size <= self.most)


class RuntimeFile(Protocol):
    """Reading one raises InputError if it is not of the format, and never judges it."""

    @property
    def origin(self) -> str: ...

    @property
    def rank_count(self) -> int: ...

    @property
    def only_sums(self) -> bool:
        """Whether it reduces, and its runtime would add whatever operation the call names."""

    @property
    def runtime(self) -> Target:
        """The one that it is judged for."""

    @property
    def size_range(self) -> SizeRange:
        """The sizes that its runtime accepts and can address."""

    def check_limits(self) -> tuple[str, ...]:
        """Raise CheckError if its runtime would reject or misread it. Returns remarks, such as which ones load it."""

    def telling_sizes(self) -> tuple[int, ...]:
        """A few sizes in its range, at least one for each way in which the runtime treats a size differently."""

    def programs(self, size: int, calls: int, most_tiles: int) -> tuple[DeviceProgram, ...]:
        """What the runtime does at this size: a program for each placement that the file claims.

        Where there would be more tiles than `most_tiles`, the program has that many, and they are larger.
        """

    def timed_program(self, size: int) -> tuple[DeviceProgram, int]:
        """One call in its first placement, and how often the runtime repeats all its steps, on a tile of each chunk."""
