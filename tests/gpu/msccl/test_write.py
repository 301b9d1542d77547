import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.gpu import files
from synth.gpu.msccl.write import write_msccl
from synth.gpu.targets import TARGETS, ExportOptions, LimitError, Variant
from synth.model.collective.standard import standard
from tests.fabrics import star
from tests.program.plan.schedules import all_pairs, in_network, recursive_doubling, ring_allreduce, through_hubs
from tests.solving import solve

AZURE, CLASSIC, RCCL = (TARGETS[name] for name in ("msccl", "msccl-classic", "rccl"))


def checked(schedule, target=AZURE, **options):
    exported = write_msccl(schedule, target, ExportOptions(**options), Variant())
    files.check(file := files.parse(exported.text, "out.xml", target, schedule.collective.root or 0))
    assert [program.in_place for program in file.programs(1, 1)] == [options.get("in_place", False)]
    return exported


def kinds(exported):
    return set(re.findall(r'type="(\w+)"', exported.text))


@pytest.mark.parametrize("name", RCCL.collectives)
def test_every_collective_is_right_in_every_runtime(name):
    schedule = solve(star(4), name, root=1, chunks=2, work_limit=0.02)
    for target in (AZURE, CLASSIC, RCCL):
        for in_place in (False, True):
            if name not in target.collectives or (target, name, in_place) == (CLASSIC, "alltoall", True):
                with pytest.raises(LimitError, match=f"has no {name}"):
                    checked(schedule, target, in_place=in_place)
            else:
                checked(schedule, target, in_place=in_place, instances=1 + in_place)


@st.composite
def hub_schedules(draw):
    collective = standard(draw(st.sampled_from(AZURE.collectives)), draw(st.integers(2, 4)), 1 << 20, 1)
    hubs = draw(st.lists(st.integers(0, 3), min_size=1, max_size=7))
    return through_hubs(collective, draw(st.integers(1, 3)), lambda chunk: hubs[chunk % len(hubs)])


@settings(max_examples=75, deadline=None, derandomize=True)
@given(
    st.one_of(
        hub_schedules(),
        st.builds(ring_allreduce, st.integers(2, 5), st.integers(1, 3)),
        st.builds(recursive_doubling, st.sampled_from([2, 4]), st.integers(1, 4)),
        st.builds(all_pairs, st.integers(2, 5)),
    ),
    st.sampled_from([AZURE, RCCL]),
    st.sampled_from([4, 7, 64]),
    st.fixed_dictionaries(
        {
            "in_place": st.booleans(),
            "instances": st.integers(1, 2),
            "protocol": st.sampled_from(["Simple", "LL"]),
            "max_blocks": st.sampled_from([None, 4, 6]),
        }
    ),
)
def test_an_export_is_right_or_refused(schedule, target, steps, options):
    try:
        exported = checked(schedule, replace(target, steps_per_block=steps), **options)
    except LimitError as error:
        assert "more than the" in str(error)
    else:
        assert exported.blocks <= (options["max_blocks"] or target.blocks)


def test_a_ring_is_one_block_of_fused_steps():
    exported = checked(ring_allreduce(5), in_place=True)
    assert (exported.blocks, exported.scratch_bytes) == (1, 0)
    assert kinds(exported) == {"s", "rrs", "rrcs", "rcs", "r"}
    assert kinds(checked(ring_allreduce(5), RCCL, in_place=True)) == {"s", "r", "re"}


def test_merged_messages_stay_whole():
    assert set(re.findall(r'cnt="(\d+)"', checked(recursive_doubling(4, 3)).text)) - {"0"} == {"3"}


def test_a_long_connection_goes_on_over_more_channels():
    assert 'nchannels="1"' in checked(ring_allreduce(3, 16)).text
    assert 'nchannels="2"' in checked(ring_allreduce(3, 17)).text


def test_blocks_are_paired_only_when_short():
    assert checked(all_pairs(5)).blocks == 8
    assert checked(all_pairs(5), in_place=True, max_blocks=4).blocks == 4


def test_long_sends_take_turns_on_a_shared_link():
    waiting_sends = r'type="s".* depid="\d'
    for size, expected in ((1 << 26, 4 * 2), (64, 0)):
        schedule = solve(star(4), "alltoall", size, chunks=1, work_limit=0.02)
        assert len(re.findall(waiting_sends, checked(schedule).text)) == expected


@pytest.mark.parametrize(
    ("schedule", "options", "message"),
    [
        (in_network(3), {}, "in the switch .* `synth solve --target msccl`"),
        (all_pairs(5), {"max_blocks": 3}, "4 or more thread blocks on a rank, 1 more than the 3 that --max-blocks"),
        (ring_allreduce(3), {"instances": 33}, "33 channels, 1 more than the 32 .* lower --instances"),
        (all_pairs(4), {"max_scratch": 0, "in_place": True}, "bytes of scratch .* raise --max-scratch"),
        (ring_allreduce(3), {"max_bytes": 2}, "pass --max-bytes 3 or more"),
        (replace(ring_allreduce(3), collective=standard("gather", 3, 64)), {}, "has no gather"),
    ],
)
def test_a_limit_is_named_with_its_fix(schedule, options, message):
    with pytest.raises(LimitError, match=message):
        write_msccl(schedule, AZURE, ExportOptions(**options), Variant())


def test_the_size_range_includes_both_ends_in_every_runtime():
    options = ExportOptions(min_bytes=1 << 10, max_bytes=1 << 20, name='a"<b>')
    azure, classic = (write_msccl(ring_allreduce(4), target, options, Variant()) for target in (AZURE, CLASSIC))
    assert 'minBytes="1024" maxBytes="1048576"' in azure.text
    assert 'minBytes="1024" maxBytes="1048577"' in classic.text
    assert 'name="a__b_"' in azure.text
    assert re.search(
        "MSCCL_ALGO_DIR.*in place; below 1,024 bytes; above 1,048,576 bytes; .* multiple of 4", " ".join(azure.notes())
    )
