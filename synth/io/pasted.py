"""Text that came through a terminal, a chat or a launcher, without what those added to it."""

import re
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

from synth.io.text import read_text

# A terminal's colours and modes, and the byte-order marks of files that were joined.
_INVISIBLE = re.compile(r"\x1b(?:\[[0-9;:?]*[mKhl]|\(B)|\ufeff")
_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[-+]\d\d:?\d\d)?"
_DATE = r"\d{4}[-/]\d\d[-/]\d\d[T ]|(?:[A-Z][a-z]{2} ){1,2}[ \d]\d "
_TIME = rf"\[?(?:{_DATE})?{_CLOCK}(?: \d{{4}}(?=[\[\]<]))?\]?:?(?: std(?:out|err) F)?(?=[\s\[<]|$)"
_MPI_TAG = r"(?:\[[\w@.,:-]{1,200}\]){0,2}<std(?:out|err|diag)>:"
_LABELS = (
    r" {0,5}\d{1,6}:(?=\s|$)",  # srun --label
    r"\[[\w./:@-]{1,400}\](?::|(?=\s|$))",  # mpiexec -l, kubectl --prefix, torchrun --tee
    r"\w[\w.@-]{0,200}:(?=\s|$)",  # pdsh, clush
    r"[A-Za-z][\w.-]{0,200} {1,80}\|(?=\s|$)",  # docker compose
    r"\([^()]{0,200}pid=\d[^()]{0,200}\)",  # Ray
    r"\d{0,6}>(?=\s|$)",  # a quotation
)
_PREFIX = re.compile(rf"{_TIME}|(?P<tag>{_MPI_TAG})|(?P<label>{'|'.join(_LABELS)})", re.ASCII)
_MOST_PREFIXES = 6  # on one line: launchers nest

_Line = tuple[str, str]  # its launchers' labels, and what the program printed


def read_pasted(path: str | Path, limit: int) -> str:
    return read_by_label(path, limit)[0]


def read_by_label(path: str | Path, limit: int) -> tuple[str, dict[str, str]]:
    """The whole text, line for line, and the part of it under each label of a launcher."""
    text = _FENCE.sub("", _INVISIBLE.sub("", read_text(path, limit)).replace("\xa0", " "))
    lines = [("", line) for line in text.split("\n")]
    for _ in range(_MOST_PREFIXES):
        if not (shorter := _without_prefix(lines)):
            break
        lines = shorter
    # Open MPI tags each piece of a line that is printed in several.
    lines = [(label, re.sub(_MPI_TAG, "", line) if "<std" in label else line) for label, line in lines]
    parts = defaultdict(list)
    for label, line in lines:
        parts[label].append(line)
    return "\n".join(line for _, line in lines), {label: "\n".join(part) for label, part in parts.items() if label}


def _without_prefix(lines: list[_Line]) -> list[_Line] | None:
    found = [_PREFIX.match(line) for _, line in lines]
    labels = _launcher_labels([m for m, (_, line) in zip(found, lines, strict=True) if line.strip()])
    cuts = {at: m for at, m in enumerate(found) if m and (not m["label"] or m["label"] in labels)}
    if not cuts:
        return None
    # Only some launchers put a space after the prefix, and indentation counts in YAML.
    unspaced = {m["tag"] or m["label"] for m in cuts.values() if m.string[m.end() :][:1] not in " "}
    shorter = lines.copy()
    for at, match in cuts.items():
        label, rest = match["tag"] or match["label"], match.string[match.end() :]
        shorter[at] = lines[at][0] + (label or ""), rest if label in unspaced else rest.removeprefix(" ")
    return shorter


def _launcher_labels(prefixes: list[re.Match[str] | None]) -> set[str]:
    """A YAML key or a row's name can look like a label, but is not on line after line, nor on most lines."""

    def repeats(label: str, count: int) -> bool:
        return count >= (5 if label.strip(" :|").isalpha() else 2)

    counts = Counter(m["label"] for m in prefixes if m and m["label"] and m.string[m.end() :].strip())
    labels = {label for label, count in counts.items() if repeats(label, count)}
    by_line = [m["label"] if m and m["label"] in labels else "" for m in prefixes]
    in_a_run = any(label and repeats(label, len(list(run))) for label, run in groupby(by_line))
    return labels if in_a_run or by_line.count("") <= 0.3 * len(by_line) else set()
