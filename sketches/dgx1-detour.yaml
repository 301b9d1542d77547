format: synth-sketch
version: 1
description: "DGX-1: avoid one NVLink, fix the way round it, and keep paths short"

# The link between GPUs 0 and 1 of each node is off limits in both directions.
forbid:
  - link: [0, 1]

# What those two exchange goes through GPU 2 one way and GPU 3 the other.
pin:
  - path: [0, 2, 1]
  - path: [1, 3, 0]

longest_path: 3
