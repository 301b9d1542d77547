"""Lays a log of nccl-tests over a prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from synth.analysis.prediction.causes import likely_causes
from synth.analysis.prediction.prediction import Prediction, file_prediction, stock_prediction
from synth.cost.calibration.curve import Curve
from synth.cost.calibration.job import measured_job
from synth.cost.costs import profile_of
from synth.cost.nccl.stock import Stock
from synth.errors import InputError
from synth.gpu.expected import FileTimer
from synth.model.hardware.fabric import Fabric


def stock_against(fabric: Fabric, log: Curve, algorithm: str | None, protocol: str | None) -> Prediction:
    """On the ranks that the log lists."""
    job, calls = measured_job(fabric, log)

    def times(sick: Fabric, sizes: Sequence[int], forced: str | None) -> list[float]:
        stock = Stock(sick, calls)
        return [stock.time(size, profile_of(sick), forced or algorithm, protocol).time for size in sizes]

    prediction = _beside(stock_prediction(job, log.collective, calls, _sizes(log), algorithm, protocol), log)
    subset = (f"The log has {job.rank_count} of the model's {fabric.rank_count} ranks, so its first ones were taken.",)
    notes = prediction.notes + subset * (job.rank_count < fabric.rank_count)
    return replace(prediction, notes=notes, causes=(*log.warnings(job.profile), *likely_causes(prediction, times)))


def file_against(timer: FileTimer, fabric: Fabric, log: Curve, notes: Sequence[str]) -> Prediction:
    file = timer.file
    if (log.collective, len(log.groups), sum(log.hosts)) != (file.collective.name, 1, file.rank_count):
        raise InputError(
            f"{log.origin} measures {log.collective} on {len(log.groups[0])} ranks, and {file.origin} is "
            f"{file.collective.name} on {file.rank_count}: give the log of a run with that file"
        )

    def times(sick: Fabric, sizes: Sequence[int], _: str | None) -> list[float]:
        return list(map(FileTimer(file, sick).time, sizes))

    prediction = _beside(file_prediction(timer, fabric, _sizes(log), notes), log)
    return replace(prediction, causes=(*log.warnings(fabric.profile), *likely_causes(prediction, times)))


def _sizes(log: Curve) -> list[int]:
    return [int(size) for size in log.sizes]


def _beside(prediction: Prediction, log: Curve) -> Prediction:
    rows = (replace(row, measured_time=time) for row, time in zip(prediction.rows, log.seconds.tolist(), strict=True))
    return replace(prediction, rows=tuple(rows))
