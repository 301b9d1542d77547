import json
from dataclasses import replace

import numpy as np
import pytest

from synth.errors import InputError
from synth.model.collective.standard import NAMES, standard
from synth.model.collective.storage import collective_from_document, collective_to_document

UNEVEN = replace(standard("allgather", 3, 600), weights=np.array([1, 2, 3]), rank_digits=0)


@pytest.mark.parametrize("collective", [*(standard(name, 3, 600, root=2) for name in NAMES), UNEVEN])
def test_round_trip(collective):
    document = json.loads(json.dumps(collective_to_document(collective)))
    loaded = collective_from_document(document, "file")
    assert ("groups" in document) == (collective is UNEVEN)
    assert (loaded.name, loaded.root, loaded.rank_digits) == (collective.name, collective.root, collective.rank_digits)
    assert loaded.shard_bytes.tolist() == collective.shard_bytes.tolist()
    for shard in range(collective.shard_count):
        assert loaded.sources_of(shard).tolist() == collective.sources_of(shard).tolist()
        assert loaded.sinks_of(shard).tolist() == collective.sinks_of(shard).tolist()


@pytest.mark.parametrize(
    ("key", "value"),
    [("ranks", "3"), ("size", 0), ("groups", [[1, 1]]), ("groups", [[]]), ("sinks", [0]), ("weights", [1, 1.5, 1])],
)
def test_damage_is_named(key, value):
    with pytest.raises(InputError, match=f"file: collective.{key}"):
        collective_from_document(collective_to_document(UNEVEN) | {key: value}, "file")
