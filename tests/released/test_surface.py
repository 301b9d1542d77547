"""A program written against a release keeps working, so the public surface may only grow."""

from pathlib import Path

from tests.released.surface import surface


def test_nothing_that_was_released_is_gone():
    released = {line for path in Path(__file__).parent.glob("v*/surface.txt") for line in path.read_text().splitlines()}
    assert len(released) > 500
    assert sorted(released - surface()) == []
