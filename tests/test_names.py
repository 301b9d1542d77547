import re
from collections import Counter
from pathlib import Path

import synth


def test_no_class_name_is_used_twice():
    sources = [path.read_text(encoding="utf-8") for path in Path(synth.__file__).parent.rglob("*.py")]
    names = Counter(name for text in sources for name in re.findall(r"^ *class _?(\w+)", text, re.MULTILINE))
    assert names["Schedule"] == 1
    assert [name for name, count in names.items() if count > 1] == []
