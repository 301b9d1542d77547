# A link for every pair; full-mesh:N has N ranks.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
format: synth-hardware
version: 1
description: "A link for every pair; full-mesh:N has N ranks"
# A generic fabric: every figure is (e).
dimensions:
  - {kind: full-mesh, size: 8, bandwidth: 50 GB/s, latency: 0.5 us, overhead: 0.1 us}
