"""A schedule as an SVG picture: its fabric, coloured by load."""

from __future__ import annotations

from synth.analysis.pictures.fabric import draw
from synth.analysis.pictures.placement import place
from synth.io.units import format_size, format_time
from synth.schedule.occupancy import link_loads
from synth.schedule.schedule import Schedule


def caption(schedule: Schedule) -> str:
    return f"{schedule.collective.name} of {format_size(schedule.collective.size)} on {schedule.fabric.name}"


def load_picture(schedule: Schedule) -> str:
    title = f"{caption(schedule)}: {format_time(schedule.time)} predicted"
    return draw(schedule.fabric, place(schedule.fabric), title, link_loads(schedule))
