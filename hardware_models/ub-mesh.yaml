# UB-Mesh, up to ub-mesh:8x8x4x4: a full mesh along each dimension.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] arXiv 2503.20377, second-hand from summaries
format: synth-hardware
version: 1
description: "UB-Mesh, up to ub-mesh:8x8x4x4: a full mesh along each dimension"
# 8 chips per board, 8 boards per rack and 4 x 4 racks per pod; 72 lanes a chip, and 128 for a pair of racks [1].
# That is 2 lanes a chip to each of 6 racks, whose small switches are left out here (e). The 14 links in a rack
# have 4 lanes each (e), and the last 4 lanes, which leave the pod, are left out.
# The lane rate is not published: 100 Gb/s (e). Delays are (e).
host_dimensions: 1
dimensions:
  - {kind: full-mesh, size: 8, bandwidth: 400 Gb/s, latency: 0.5 us, overhead: 0.1 us}
  - {kind: full-mesh, size: 8, bandwidth: 400 Gb/s, latency: 0.5 us, overhead: 0.1 us}
  - {kind: full-mesh, size: 1, bandwidth: 200 Gb/s, latency: 1 us, overhead: 0.1 us}
  - {kind: full-mesh, size: 1, bandwidth: 200 Gb/s, latency: 1 us, overhead: 0.1 us}
