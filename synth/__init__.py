"""Topology-aware synthesis of collective-communication schedules."""

from typing import TYPE_CHECKING

from synth.errors import CheckError, InputError, SynthError

if TYPE_CHECKING:
    from synth.analysis.compare import compare
    from synth.analysis.explain import explain
    from synth.analysis.report.page import write_report
    from synth.analysis.training_step import training_step
    from synth.analysis.what_if import what_if
    from synth.api import (
        check,
        export,
        import_hardware,
        import_transfers,
        load,
        load_hardware,
        run,
        save,
        synthesize,
        tune,
    )
    from synth.runtime.comm.communicator import Communicator
    from synth.runtime.comm.ddp import ddp_hook
    from synth.runtime.comm.folds import Operation
    from synth.runtime.comm.mesh import Mesh
    from synth.runtime.comm.reproducible import reproducible_sum
    from synth.runtime.comm.start import connect, launch

__all__ = [
    "CheckError",
    "Communicator",
    "InputError",
    "Mesh",
    "Operation",
    "SynthError",
    "check",
    "compare",
    "connect",
    "ddp_hook",
    "explain",
    "export",
    "import_hardware",
    "import_transfers",
    "launch",
    "load",
    "load_hardware",
    "reproducible_sum",
    "run",
    "save",
    "synthesize",
    "training_step",
    "tune",
    "what_if",
    "write_report",
]
# Where a name is, if not in `synth.api`.
_HOMES = {
    "Communicator": "runtime.comm.communicator",
    "Mesh": "runtime.comm.mesh",
    "Operation": "runtime.comm.folds",
    "compare": "analysis.compare",
    "connect": "runtime.comm.start",
    "ddp_hook": "runtime.comm.ddp",
    "explain": "analysis.explain",
    "launch": "runtime.comm.start",
    "reproducible_sum": "runtime.comm.reproducible",
    "training_step": "analysis.training_step",
    "what_if": "analysis.what_if",
    "write_report": "analysis.report.page",
}


def __getattr__(name: str) -> object:
    """The API loads on first use, so that a rank's process starts without it."""
    if name not in __all__:
        raise AttributeError(f"module 'synth' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"synth.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
