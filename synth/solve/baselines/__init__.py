"""The textbook algorithms as ordinary candidates."""

from synth.solve.baselines.catalogue import NAMES, best_baseline, every_variant

__all__ = ["NAMES", "best_baseline", "every_variant"]
