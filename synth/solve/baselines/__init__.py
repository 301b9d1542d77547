"""The textbook algorithms as ordinary candidates."""

from synth.solve.baselines.catalogue import NAMES, SEARCHED, best_baseline, every_variant

__all__ = ["NAMES", "SEARCHED", "best_baseline", "every_variant"]
