# Boardfly (TPU 8i), up to boardfly:4x8x36: chips per board, boards per group, groups.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] cloud.google.com/blog/products/compute/tpu-8t-and-tpu-8i-technical-deep-dive, second-hand from summaries
format: synth-hardware
version: 1
description: "Boardfly (TPU 8i), up to boardfly:4x8x36: chips per board, boards per group, groups"
# A ring of 4 chips per board, 8 boards all joined in a group, 36 groups, and at most 7 hops [1].
# Which chip holds which link is not published: this wiring is one that gives those 7 hops (e).
# A chip has 19.2 Tb/s [1], taken as 1.2 TB/s each way (e) and split evenly over about ten links (e). Delays are (e).
host_dimensions: 1
dimensions:
  - {kind: ring, size: 4, bandwidth: 120 GB/s, latency: 0.5 us, overhead: 0.1 us}
  - {kind: full-mesh, size: 8, bandwidth: 120 GB/s, latency: 0.5 us, overhead: 0.1 us}
  - {kind: dragonfly, size: 2, bandwidth: 120 GB/s, latency: 1.5 us, overhead: 0.1 us}
