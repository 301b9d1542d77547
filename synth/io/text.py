"""Text in, however it was saved; text out, whole or not at all."""

import codecs
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from synth.errors import InputError

MAX_FILE_BYTES = 4 << 30
_BLOCK_BYTES = 16 << 20
# The little-endian UTF-32 mark begins with the UTF-16 one, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: str | Path, limit: int = MAX_FILE_BYTES) -> str:
    """The text of a file of at most `limit` bytes, with no byte-order mark and with every line ending as `\\n`."""
    text = _decode(_read_bytes(Path(path), limit), path)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_bytes(path: Path, limit: int) -> bytearray:
    data = bytearray()
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            while size <= limit and (block := file.read(_BLOCK_BYTES)):
                data += block
                size = max(size, len(data))
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder: name a file") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if size > limit:
        raise InputError(f"{path} is larger than the limit of {limit:,} bytes for this kind of file")
    return data


def _encoding_of(data: bytearray) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if len(data) > 1 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def _decode(data: bytearray, path: str | Path) -> str:
    try:
        text = data.decode(_encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 or UTF-16 text: save the file as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{path} is a binary file: name a text file")
    return text


def is_stream(path: Path) -> bool:
    """Whether it is a terminal, a pipe or a device, which must be written to and never replaced."""
    mode = path.stat().st_mode if path.exists() else 0
    return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode)


def check_writable(path: str | Path) -> None:
    """Refuse now a path that `write_atomically` would refuse later."""
    try:
        if is_stream(Path(path)):
            return
        target = Path(os.path.realpath(path))
        if target.is_dir() or str(path).endswith(os.sep):
            raise InputError(f"cannot write {path}: it is a folder; name a file")
        if not target.parent.is_dir():
            raise InputError(f"cannot write {path}: the folder {target.parent} does not exist; create it first")
        if not os.access(target.parent, os.W_OK | os.X_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise InputError(f"cannot write {path}: permission denied")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def make_folder(path: str | Path) -> None:
    try:
        Path(path).mkdir(exist_ok=True)
    except FileExistsError:
        raise InputError(f"{path} is a file, and this writes several: name a folder") from None
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from None


def write_atomically(path: str | Path, text: str | bytes | Iterable[str]) -> None:
    """Write UTF-8, or bytes. Whatever goes wrong, the path holds all of the old content or all of the new."""
    check_writable(path)
    pieces = [text] if isinstance(text, bytes) else map(str.encode, [text] if isinstance(text, str) else text)
    try:
        if is_stream(Path(path)):
            with Path(path).open("wb") as stream:
                stream.writelines(pieces)
        else:
            _replace(Path(os.path.realpath(path)), pieces)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _replace(target: Path, pieces: Iterable[bytes]) -> None:
    temporary = target.with_name(f".synth-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
