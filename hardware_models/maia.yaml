# A Maia 100-style node: 4 fully connected chips, each with Ethernet uplinks.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] Microsoft's Hot Chips talk on Maia 100, second-hand from summaries
format: synth-hardware
version: 1
description: "A Maia 100-style node: 4 fully connected chips, each with Ethernet uplinks"
nodes:
  - gpus: 4
    # Three links of 400 Gb/s to each of three peers [1]. Delays are (e).
    links:
      - pairs: [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]
        bandwidth: 150 GB/s
        latency: 0.5 us
        overhead: 0.1 us
    # One port of 400 Gb/s a chip to each of three switch planes [1], striped.
    nics:
      count: 12
      bandwidth: 400 Gb/s
      latency: 0.8 us  # (e)
      overhead: 0.5 us  # (e)
