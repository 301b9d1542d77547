"""What the commands do, as functions. Each imports only what it needs, since start-up time counts."""

from synth.api.exporting import export
from synth.api.hardware import import_hardware, load_hardware
from synth.api.running import run
from synth.api.solving import import_transfers, synthesize, tune
from synth.api.subjects import check, load, save

__all__ = [
    "check",
    "export",
    "import_hardware",
    "import_transfers",
    "load",
    "load_hardware",
    "run",
    "save",
    "synthesize",
    "tune",
]
