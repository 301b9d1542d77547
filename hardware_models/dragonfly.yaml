# A Dragonfly, as in dragonfly:4x5: 5 full meshes of 4, with one link for each two groups.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
format: synth-hardware
version: 1
description: "A Dragonfly, as in dragonfly:4x5: 5 full meshes of 4, with one link for each two groups"
# A generic fabric: every figure is (e).
host_dimensions: 1
dimensions:
  - {kind: full-mesh, size: 4, bandwidth: 100 GB/s, latency: 0.5 us, overhead: 0.1 us}
  - {kind: dragonfly, size: 5, bandwidth: 25 GB/s, latency: 1.5 us, overhead: 0.5 us}
