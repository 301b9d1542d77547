"""YAML as plain JSON-like data: keys are strings, and `no`, `010` and `1:30` stay as typed."""

import re
from typing import Any, ClassVar

import yaml

from synth.errors import InputError

MAX_DEPTH = 64
MAX_VALUES = 2_000_000  # with every alias expanded

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,30})",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}
_FastLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_FastLoader):  # type: ignore[misc]
    yaml_implicit_resolvers: ClassVar = {
        None: [(_TAG + kind, re.compile(rf"(?:{pattern})\Z")) for kind, pattern in _SCALARS.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep) for key, value in node.value}


def parse_yaml(text: str, origin: str) -> Any:
    text = _untabbed(text)
    try:
        _check_structure(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_explain(error, text, origin)) from None
    except yaml.YAMLError as error:
        raise InputError(f"{origin}: not valid YAML: {str(error).splitlines()[0]}") from None


def _untabbed(text: str) -> str:
    """YAML forbids tabs as indentation, but their meaning is plain where no line begins with a space."""
    if re.search(r"^ +[^\s#]", text, re.MULTILINE):
        return text
    return re.sub(r"^\t+", lambda tabs: "  " * len(tabs[0]), text, flags=re.MULTILINE)


def _refusal(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _Open:
    """A list or a mapping that has begun and not yet ended."""

    def __init__(self, start: Any, values_before: int) -> None:
        self.anchor, self.values_before = start.anchor, values_before
        self.is_mapping = self.expects_key = isinstance(start, yaml.MappingStartEvent)
        self.key_lines: dict[str, int] = {}
        self.height = 1

    def add(self, event: Any) -> None:
        if self.expects_key:
            if not isinstance(event, yaml.ScalarEvent):
                raise _refusal(event, "a key must be a plain word or number")
            if event.value in self.key_lines:
                first = self.key_lines[event.value]
                raise _refusal(event, f"the key {event.value!r} is already on line {first}: keep one")
            self.key_lines[event.value] = event.start_mark.line + 1  # type: ignore[union-attr]
        self.expects_key = self.is_mapping and not self.expects_key


def _check_structure(text: str) -> None:
    """Refuse repeated keys, tags, deep nesting and alias bombs from the event stream, before anything is built."""
    levels: list[_Open] = []
    anchored: dict[str | None, tuple[int, int]] = {}  # values and height
    values = 0
    for event in yaml.parse(text, _Loader):
        height = 0
        if isinstance(event, yaml.CollectionEndEvent):
            level = levels.pop()
            height = level.height
            anchored[level.anchor] = values - level.values_before, height
        elif isinstance(event, yaml.NodeEvent):
            if getattr(event, "tag", None):
                raise _refusal(event, "YAML tags (words that begin with !) are not supported: remove it")
            if levels:
                levels[-1].add(event)
            count = 1
            if isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchored:
                    raise _refusal(event, f"the alias *{event.anchor} must come after the whole value that it names")
                count, height = anchored[event.anchor]
            elif isinstance(event, yaml.CollectionStartEvent):
                levels.append(_Open(event, values))
            else:
                anchored[event.anchor] = 1, 0
            values += count
        if levels:
            levels[-1].height = max(levels[-1].height, height + 1)
        if len(levels) + height > MAX_DEPTH:
            raise _refusal(event, f"nested more than {MAX_DEPTH} deep, which is the limit")
        if values > MAX_VALUES:
            raise _refusal(event, f"more than {MAX_VALUES:,} values with aliases expanded, which is the limit")


def _explain(error: yaml.MarkedYAMLError, text: str, origin: str) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    lines = text.split("\n")
    if line < len(lines) and re.match(r" *\t", lines[line]):
        return f"{origin}, line {line + 1}: tabs and spaces are mixed in the indentation: use spaces only"
    began = f" ({error.context} on line {error.context_mark.line + 1})" if error.context_mark else ""
    message = f"{origin}, line {line + 1}: {error.problem}{began}"
    first = next((row.strip() for row in lines if row.strip() and not row.lstrip().startswith(("#", "---"))), ":")
    if ":" not in first and first[0] not in "{[-":
        message += f". If {first[:40]!r} is a title or a prompt, remove it or put # before it"
    return message
