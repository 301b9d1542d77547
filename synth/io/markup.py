"""XML from a file that may hold other text around it or may be hostile, and users' text made safe for XML."""

import re
from html import escape
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from synth.errors import InputError

MAX_DEPTH = 64
_BLOCK = 1 << 16


def xml_text(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return escape("".join(letter if letter.isprintable() else "\ufffd" for letter in text))


def parse_xml(text: str, root: str, origin: str) -> Element:
    """The first element named `root`. Entities, which can expand without limit, are refused."""
    if re.search(r"<!ENTITY", text, re.IGNORECASE):
        raise InputError(f"{origin} declares XML entities, which are not read: write their values out")
    start, end = re.search(rf"<{root}[\s>]", text), text.find(f"</{root}>")
    if start is None or end < start.start():
        raise InputError(f"{origin} has no whole <{root}> ... </{root}>: the file is cut short")
    if re.search(rf"<{root}[\s>]", text[end:]):
        raise InputError(f"{origin} holds more than one <{root}>: put each in a file of its own")
    body = "\n" * text.count("\n", 0, start.start()) + text[start.start() : end + len(root) + 3]
    parser: XMLPullParser[Element] = XMLPullParser(("start", "end"))
    depth, last = 0, None
    try:
        for at in range(0, len(body), _BLOCK):
            parser.feed(body[at : at + _BLOCK])
            for event in parser.read_events():
                depth, last = depth + (1 if event[0] == "start" else -1), event[-1]
                if depth > MAX_DEPTH:
                    raise InputError(f"{origin} nests deeper than the limit of {MAX_DEPTH}")
        parser.close()
        for event in parser.read_events():
            last = event[-1]
    except ParseError as error:
        raise InputError(f"{origin} is not well-formed XML: {error}") from None
    assert isinstance(last, Element)
    return last
