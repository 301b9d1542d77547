import numpy as np
import pytest

import synth
from synth.errors import InputError
from synth.model.traffic.load import load_traffic
from tests.fabrics import boxes, duplex, make, names

FABRIC = boxes([[25, 25], [25, 0], [25, 25]])
KINDS = {
    "permute": {"collective": "permute", "pairs": [[0, 3], [3, "h2g1"], [1, 1], [0, 5]]},
    "uneven allgather": {"collective": "allgather", "counts": [1, 0, 5, 2, 2, 9]},
    "uneven reducescatter": {"collective": "reduce_scatter", "counts": [1, 0, 5, 2, 2, 9]},
    "uneven alltoall": {"collective": "alltoall", "ranks": "1-3", "counts": [[0, 4, 1], [7, 2, 0], [3, 3, 3]]},
    "custom": {"collective": "custom", "shards": [{"from": "0-2", "to": [3, 5], "count": 3}, {"from": 4, "to": "all"}]},
    "subset": {"collective": "allreduce", "ranks": [5, 3, 0]},
    "groups": {
        "together": [{"collective": "allreduce", "groups": ["0,2,4", "1,3,5"]}, {"collective": "reduce", "ranks": "h1"}]
    },
}


def shards(collective):
    return [
        (collective.sources_of(shard).tolist(), collective.sinks_of(shard).tolist(), collective.shard_bytes[shard])
        for shard in range(collective.shard_count)
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_solves_saves_and_runs(kind, tmp_path):
    schedule = synth.synthesize(FABRIC, KINDS[kind], "1MiB", work_limit=0.5, time_limit=300).schedule
    synth.save(schedule, tmp_path / "schedule.json")
    assert shards(synth.load(tmp_path / "schedule.json").collective) == shards(schedule.collective)
    assert synth.run(tmp_path / "schedule.json", size=40_004).elements > 0


def test_a_rank_outside_the_subset_relays():
    line = make(names(3), duplex("r0", "r1", 10, 0, 0) + duplex("r1", "r2", 10, 0, 0))
    schedule = synth.synthesize(line, "allreduce", 1000, ranks=[0, 2], work_limit=0.2, time_limit=300).schedule
    assert 1 in schedule.transfers.src
    assert synth.run(schedule, size=400).elements == 200


def test_counts_are_scaled_to_the_largest_buffer():
    assert shards(load_traffic(KINDS["uneven alltoall"], FABRIC, 1000)) == [
        ([1], [2], 400),
        ([1], [3], 100),
        ([2], [1], 700),
        ([2], [2], 200),
        ([3], [1], 300),
        ([3], [2], 300),
        ([3], [3], 300),
    ]


def test_entries_keep_their_own_sizes():
    parts = [
        {"collective": "allgather", "ranks": "0-2", "size": 300},
        {"collective": "broadcast", "groups": [[2, 3], [5, 4]], "root": 0, "size": 70},
    ]
    collective = load_traffic({"together": parts}, FABRIC, None)
    assert collective.size == 370
    assert np.allclose(collective.shard_bytes, [100, 100, 100, 70, 70])
    assert collective.sources_of(4).tolist() == [5]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"collective": "alreduce"}, "allreduce"),
        ({"collective": "allreduce", "ranks": "0-6"}, "use 0 to 5"),
        ({"collective": "allreduce", "ranks": ["h0", 1]}, "rank 1 is listed twice"),
        ({"collective": "allreduce", "ranks": "h0g9"}, "no rank or host"),
        ({"collective": "allreduce", "counts": [1] * 6}, "takes no `counts`"),
        ({"collective": "allgather", "counts": [1] * 5}, "must be 6 whole numbers"),
        ({"collective": "allgather", "counts": [0] * 6}, "nothing to send"),
        ({"collective": "broadcast", "ranks": "1-2", "root": 0}, "not one of the ranks"),
        ({"collective": "permute"}, "needs `pairs`"),
        ({"collective": "permute", "pairs": [["h0", 3]]}, "stands for 2 ranks"),
        ({"together": [{"collective": "reduce", "size": 8}, {"collective": "reduce"}]}, r"together\[1\] has no `size`"),
        ({"collective": "reduce", "version": 2, "format": "synth-traffic"}, "version"),
    ],
)
def test_a_bad_entry_is_explained(entry, message):
    with pytest.raises(InputError, match=message):
        load_traffic(entry, FABRIC, 1000)
