from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import synth.api  # noqa: F401  (gives the types their pictures)
from synth import load_hardware
from synth.analysis.pictures.fabric import draw, load_colour
from synth.analysis.pictures.placement import place
from synth.io.shipped import shipped_files
from synth.model.hardware.groups import lattice_shape
from tests.fabrics import full_mesh, make, names
from tests.schedules import written


def strokes(svg):
    paths = ElementTree.fromstring(svg).findall(".//{*}path[@data-line]")
    return {path.find("{*}title").text.partition(":")[0]: path.get("stroke") for path in paths}


@pytest.mark.parametrize("name", [*shipped_files("hardware_models"), "dgx-a100:128", "torus:32x32", "torus:8x8x16"])
def test_every_rank_has_a_mark_and_no_marks_collide(name):
    fabric = load_hardware(name)
    placed = place(fabric)
    assert (placed.mark_of[: fabric.rank_count] >= 0).all()
    apart = np.linalg.norm(placed.at[:, None] - placed.at, axis=2) + np.diag([np.inf] * len(placed.at))
    assert apart.min() >= 2 * placed.radius
    assert len(strokes(fabric._repr_svg_())) == len(placed.lines)


@given(st.data(), st.integers(1, 70), st.integers(0, 4), st.integers(0, 3))
def test_any_fabric_is_drawn(data, rank_count, switch_count, host_count):
    ranks, switches = names(rank_count), [f"s{switch}" for switch in range(switch_count)]
    node = st.sampled_from(switches + ranks)
    pairs = sorted(data.draw(st.sets(st.tuples(node, node), max_size=30)))
    hosts = {f"h{host}": (ranks + switches[1:])[host::host_count] for host in range(host_count)}
    svg = make(ranks, [(a, b, 1, 0, 0) for a, b in pairs if a != b], switches=switches, hosts=hosts)._repr_svg_()
    assert ElementTree.fromstring(svg).find(".//{*}g[@data-mark='0']") is not None
    assert "nan" not in svg


def test_a_lattice_is_found_from_its_links_alone():
    assert lattice_shape(load_hardware("mesh:6x4", faults="drop 0 1")) == (6, 4)
    assert lattice_shape(load_hardware("torus:3x4x5")) == (3, 4, 5)
    assert lattice_shape(load_hardware("dgx-a100:2")) == ()


def test_a_schedule_colours_its_links_by_load():
    schedule = written(full_mesh(3, (12, 0, 0)), "broadcast", [("r0 r1", [0], "copy", 0), ("r1 r2", [0], "copy", 1)])
    half, idle = load_colour(0.5), load_colour(0)
    assert strokes(schedule._repr_svg_()) == {"r0 -> r1": half, "r1 -> r2": half, "r0 -> r2": idle}


def test_grouping_does_not_hide_one_busy_link():
    fabric = load_hardware("dgx-a100:32")
    loads = (fabric.link_dst == 77) & (fabric.link_src == fabric.node_index["network"])
    drawn = strokes(draw(fabric, place(fabric), loads=loads.astype(float)))
    assert [name for name, colour in drawn.items() if colour != load_colour(0)] == ["network -> node9.gpu5"]
