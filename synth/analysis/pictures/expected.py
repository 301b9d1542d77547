"""A prediction as a chart, with any measured times and the stock library's."""

from __future__ import annotations

from synth.analysis.pictures.chart import BLUE, COLOURS, INK, Series, draw_chart
from synth.analysis.prediction.prediction import Prediction


def expected_chart(prediction: Prediction) -> str:
    rows, fabric = sorted(prediction.rows, key=lambda row: row.size), prediction.fabric
    series = [
        Series("expected", [row.expected_time for row in rows], BLUE, 2.8),
        Series("measured", [row.measured_time for row in rows], COLOURS[0]),
        Series("stock library, expected", [row.stock_time for row in rows], INK, 1.2, "6 4"),
    ]
    title = f"{prediction.collective} on {fabric.name} ({fabric.rank_count:,} ranks), by {prediction.runtime}"
    shown = [each for each in series if any(each.values)]
    return draw_chart(title, "bus bandwidth", [row.size for row in rows], prediction.bus_factor, shown)
