# A hypercube; hypercube:N has N ranks, a power of two.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
format: synth-hardware
version: 1
description: "A hypercube; hypercube:N has N ranks, a power of two"
# A generic fabric: every figure is (e).
dimensions:
  - {kind: hypercube, size: 16, bandwidth: 50 GB/s, latency: 0.5 us, overhead: 0.1 us}
