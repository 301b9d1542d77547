"""Topology-aware synthesis of collective-communication schedules."""

from typing import TYPE_CHECKING

from synth.errors import CheckError, InputError, SynthError

if TYPE_CHECKING:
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

__all__ = [
    "CheckError",
    "InputError",
    "SynthError",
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


def __getattr__(name: str) -> object:
    """The API loads on first use, so that a rank's process starts without it."""
    if name not in __all__:
        raise AttributeError(f"module 'synth' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("synth.api"), name)


def __dir__() -> list[str]:
    return __all__
