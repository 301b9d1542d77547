# A torus in any number of dimensions, as in torus:4x4x4.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
format: synth-hardware
version: 1
description: "A torus in any number of dimensions, as in torus:4x4x4"
# A generic fabric: every figure is (e).
dimensions:
  - {kind: ring, size: 4, bandwidth: 50 GB/s, latency: 0.5 us, overhead: 0.1 us}
  - {kind: ring, size: 4, bandwidth: 50 GB/s, latency: 0.5 us, overhead: 0.1 us}
