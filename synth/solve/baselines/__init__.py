"""The textbook algorithms as ordinary candidates."""

from synth.solve.baselines.catalogue import NAMES, best_baseline

__all__ = ["NAMES", "best_baseline"]
