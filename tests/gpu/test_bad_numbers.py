"""Each number of a runtime's file in turn is made negative, zero, huge or missing."""

import json
import re

import synth
from synth.errors import SynthError
from synth.gpu import files
from tests.fabrics import full_mesh
from tests.gpu.mscclpp.test_mscclpp_read import NOP, fenced, plan, put
from tests.solving import solve

VALUES = ["-2", "0", "40000", str(1 << 31), str(1 << 62), "9" * 30, None]


def blocks(rank):
    """Two blocks share a pipelined put, between barriers and after a semaphore."""
    barrier = {"name": "barrier", "barrier_id": 0, "num_threadblocks": 2}
    passes = {"name": "pipeline", "iter_context": {"unit_size": 1 << 22, "num_chunks": 1}}
    halves = [passes | {"ops": [put(rank, tbg_info={"tb_id": half, "tbg_size": 2})]} for half in (0, 1)]
    give, take = ({"name": name, "semaphore_ids": [0]} for name in ("sem_release", "sem_acquire"))
    return [fenced(give, halves[0], barrier), [take, NOP, halves[1], barrier]]


def verdicts(text, number):
    """By the first and the last number of each key, and each value: what the check says."""
    files.check(files.parse(text, "the file", None, 0))
    found = list(re.finditer(number, text))
    for match in (*{match[1]: match for match in found}.values(), *{match[1]: match for match in found[::-1]}.values()):
        for value in VALUES:
            start, end = match.span(2 if value else 1)
            try:
                files.check(files.parse(text[:start] + (value or "other") + text[end:], "the file", None, 0))
                yield match, value, ""
            except SynthError as error:
                yield match, value, str(error)


def test_in_msccl_xml(tmp_path):
    synth.export(solve(full_mesh(3), "allreduce", algorithm="ring", chunks=3), "msccl", tmp_path / "ring.xml")
    text = (tmp_path / "ring.xml").read_text()
    for match, value, message in verdicts(text, r' (\w+)="(-?\d+)"'):
        key = match[1]
        assert message or value != "-2" or key in ("srcoff", "dstoff", "deps"), key  # which a step may not use
        if message and value != "0":
            assert message.startswith("the file")
            assert key in message, (value, message)
            assert ("block" in message and "step" in message) >= (key in ("cnt", "srcoff", "dstoff", "depid", "deps"))


def test_in_mscclpp_json():
    text = json.dumps(plan(blocks, buffer_alignment=16, max_message_size=1 << 22))
    for match, value, message in verdicts(text, r'"(\w+)": \[?(\d+)'):
        assert message or value != "-2", match[1]
        if message and value != "0" and match[1] != "init_value":  # which may let a block start early: a race
            assert message.startswith("the file")
            assert match[1] in message, (value, message)
