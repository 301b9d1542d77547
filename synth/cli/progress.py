"""Live progress of a search, on standard error."""

import shutil
import sys

from synth.cli.output import note
from synth.io.units import format_time
from synth.schedule.gap import format_gap, gap_percent
from synth.solve.options import Progress

_LOG_INTERVAL = 1.0  # seconds between lines about one stage


class ProgressPrinter:
    """Rewrites one line on a terminal; in a log, adds a line when there is news."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._last: Progress | None = None

    def __call__(self, progress: Progress) -> None:
        if not self._terminal and not self._is_news(progress):
            return
        self._last = progress
        line = f"{progress.elapsed:5.1f} s  {progress.stage}"
        if progress.time < float("inf"):
            gap = format_gap(gap_percent(progress.time, progress.bound))
            line += f": best {format_time(progress.time)}, bound {format_time(progress.bound)}, gap {gap}"
        if self._terminal:
            note(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K", end="")
        else:
            note(line)

    def _is_news(self, progress: Progress) -> bool:
        last = self._last
        if last is None or last.stage != progress.stage:
            return True
        changed = (last.time, last.bound) != (progress.time, progress.bound)
        return changed and progress.elapsed - last.elapsed >= _LOG_INTERVAL

    def close(self) -> None:
        if self._terminal and self._last:
            note("\r\x1b[K", end="")
