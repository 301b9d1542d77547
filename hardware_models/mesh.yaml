# A mesh in any number of dimensions, as in mesh:4x4.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
format: synth-hardware
version: 1
description: "A mesh in any number of dimensions, as in mesh:4x4"
# A generic fabric: every figure is (e).
dimensions:
  - {kind: line, size: 4, bandwidth: 50 GB/s, latency: 0.5 us, overhead: 0.1 us}
  - {kind: line, size: 4, bandwidth: 50 GB/s, latency: 0.5 us, overhead: 0.1 us}
