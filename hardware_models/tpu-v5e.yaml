# A Google TPU v5e slice, as in tpu-v5e:4x8: an axis of 16 wraps round.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] github.com/jax-ml/scaling-book, tpus.md
format: synth-hardware
version: 1
description: "A Google TPU v5e slice, as in tpu-v5e:4x8: an axis of 16 wraps round"
# 45 GB/s a link and about 1 us a hop [1]. The overhead is (e).
dimensions:
  - {kind: ring, size: 4, bandwidth: 45 GB/s, latency: 1 us, overhead: 0.1 us, wraps_at: 16}
  - {kind: ring, size: 4, bandwidth: 45 GB/s, latency: 1 us, overhead: 0.1 us, wraps_at: 16}
