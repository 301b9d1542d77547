from dataclasses import replace

import pytest

import synth
from synth.analysis.report import sizes
from synth.cli import main
from tests.fabrics import make
from tests.schedules import on_ring, written

HOSTILE = ("<script>", "</script><img src=x onerror=alert(1)>", "<!--<script>$title", "\"'&amp;</title></svg>")


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(sizes, "SECONDS", 0.5)


def lit(page, state):
    """The links that the picture highlights."""
    return sorted(tip.partition(": ")[0] for tip in page.locator(f"[data-line].{state} title").all_text_contents())


def test_the_slider_follows_the_chosen_chunk(visit, tmp_path):
    synth.save(on_ring("allgather", 4), tmp_path / "s.json")  # rounds at 0, 10 and 20 us, of 1.8 us each
    assert main(["report", str(tmp_path / "s.json"), "-o", str(tmp_path / "r.html")]) == 0
    page = visit(tmp_path / "r.html")
    assert "21.8 us" in page.inner_text(".cards")
    assert lit(page, "moved") == []
    plain = page.evaluate("document.getElementById('timeline').toDataURL()")

    page.select_option("#chunk", label="chunk 2: from r2 to 4 ranks, last to arrive")
    assert lit(page, "moved") == ["r0 -> r1", "r2 -> r3", "r3 -> r0"]
    assert page.evaluate("document.getElementById('timeline').toDataURL()") != plain
    page.fill("#time", "500")
    assert page.inner_text("#clock") == "10.9 us"
    assert (lit(page, "moved"), lit(page, "moving")) == (["r2 -> r3"], ["r3 -> r0"])
    assert page.inner_text("#status") == "1 of 3 transfers have arrived. In flight: r3 -> r0."
    page.select_option("#chunk", label="chunk 0: from r0 to 4 ranks")
    assert (lit(page, "moved"), lit(page, "moving")) == (["r0 -> r1"], ["r1 -> r2"])

    page.click("#play")
    page.locator("#status", has_text="2 of 3").or_(page.locator("#status", has_text="3 of 3")).wait_for()
    assert {"lower bound", "synth", "ring"} <= set(page.locator("#sizes svg text").all_text_contents())


def test_names_stay_text(visit, tmp_path):
    ring = on_ring("allreduce", 4)
    fabric = replace(ring.fabric, nodes=HOSTILE, name=HOSTILE[1])
    synth.write_report(replace(ring, fabric=fabric, stage=HOSTILE[1]), tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    page.fill("#time", "10")
    page.hover("#timeline", position={"x": 400, "y": 28})
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    assert page.locator("[data-mark] > title").all_text_contents() == list(HOSTILE)
    assert page.title().endswith(HOSTILE[1])
    assert f"{HOSTILE[0]} -> {HOSTILE[1]}" in page.inner_text("#pointed")
    assert any(name in page.inner_text("#status") for name in HOSTILE)
    assert all(name in page.inner_text("#why") for name in HOSTILE)


def test_256_ranks_are_grouped(visit, tmp_path):
    rows = [(f"chip{rank - (1 if rank < 16 else 16)} chip{rank}", [0], "copy", 2 * rank) for rank in range(1, 256)]
    synth.write_report(written(synth.load_hardware("mesh:16x16"), "broadcast", rows), tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    page.select_option("#chunk", index=1)
    assert len(lit(page, "moved")) == 255
    assert "255 links in use are grouped by block of 4x2 ranks" in page.inner_text("#pointed")
    assert (tmp_path / "r.html").stat().st_size < 300_000


def test_a_schedule_with_nothing_to_move(visit, tmp_path):
    synth.write_report(written(make(["alone"], []), "allreduce", []), tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    assert "Nothing has to move" in page.inner_text("#why")
    assert page.locator("#time").is_hidden()


def test_a_wrong_schedule_or_a_plan_gets_no_page(tmp_path):
    with pytest.raises(synth.CheckError):
        synth.write_report(on_ring("allgather", 3, time=1.0), tmp_path / "r.html")
    synth.export(on_ring("allgather", 3), "plan", tmp_path / "p.json")
    assert main(["report", str(tmp_path / "p.json"), "-o", str(tmp_path / "r.html")]) == 2
    assert not (tmp_path / "r.html").exists()
