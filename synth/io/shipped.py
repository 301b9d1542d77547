"""The data files that come with synth, which a user names in place of a path."""

import functools
from pathlib import Path

from synth.io.documents import read_document

_PACKAGE = Path(__file__).resolve().parent.parent


def shipped_folder(folder: str) -> Path:
    """It is inside the package in a wheel, and beside it in a checkout."""
    return _PACKAGE / folder if (_PACKAGE / folder).is_dir() else _PACKAGE.parent / folder


def shipped_files(folder: str) -> dict[str, Path]:
    return dict(sorted((file.stem, file) for file in shipped_folder(folder).glob("*.yaml")))


def shipped_descriptions(folder: str) -> dict[str, str]:
    return {name: read_document(file)["description"] for name, file in shipped_files(folder).items()}


def names_a_file(source: str | Path, folder: Path = Path()) -> bool:
    """Whether to read `source` as a path, not as a shipped name: a file is there, or it is spelled like one."""
    path = Path(source)
    if len(path.parts) > 1 or path.suffix.lower() in (".yaml", ".yml", ".json"):
        return True
    try:
        return (folder / path).exists() and not (folder / path).is_dir()
    except OSError:
        return True  # reading it reports the cause


@functools.cache
def synth_version() -> str:
    from importlib.metadata import version

    return version("synth")
