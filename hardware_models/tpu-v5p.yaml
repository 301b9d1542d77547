# A Google TPU v5p slice, as in tpu-v5p:4x4x8: a torus if made of whole 4x4x4 cubes.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] github.com/jax-ml/scaling-book, tpus.md
format: synth-hardware
version: 1
description: "A Google TPU v5p slice, as in tpu-v5p:4x4x8: a torus if made of whole 4x4x4 cubes"
# 90 GB/s a link, and only slices of whole cubes wrap round [1]. The latency is the v5e's (e); the overhead is (e).
wrap_together: true
dimensions:
  - {kind: ring, size: 4, bandwidth: 90 GB/s, latency: 1 us, overhead: 0.1 us, wraps_at: 4}
  - {kind: ring, size: 4, bandwidth: 90 GB/s, latency: 1 us, overhead: 0.1 us, wraps_at: 4}
  - {kind: ring, size: 4, bandwidth: 90 GB/s, latency: 1 us, overhead: 0.1 us, wraps_at: 4}
