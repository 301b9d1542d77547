# AMD MI300X: 8 GPUs in a direct xGMI full mesh, 8 NICs of 400 Gb/s.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] github.com/stas00/ml-engineering, network/README.md
# [2] github.com/ROCm/rccl, tools/topo_expl/models
format: synth-hardware
version: 1
description: "AMD MI300X: 8 GPUs in a direct xGMI full mesh, 8 NICs of 400 Gb/s"
profile: mi300x
nodes:
  - gpus: 8
    # One link of 64 GB/s for each pair, 448 GB/s a GPU [1]. Delays are (e).
    links:
      - pairs: [[0, 1], [0, 2], [0, 3], [0, 4], [0, 5], [0, 6], [0, 7],
          [1, 2], [1, 3], [1, 4], [1, 5], [1, 6], [1, 7],
          [2, 3], [2, 4], [2, 5], [2, 6], [2, 7],
          [3, 4], [3, 5], [3, 6], [3, 7],
          [4, 5], [4, 6], [4, 7],
          [5, 6], [5, 7],
          [6, 7]]
        bandwidth: 64 GB/s
        latency: 0.2 us
        overhead: 0.1 us
    # One NIC a GPU, on PCIe 5 x16: topo_8p_940.xml of [2].
    nics:
      count: 8
      bandwidth: 400 Gb/s
      latency: 0.8 us  # (e)
      overhead: 0.5 us  # (e)
      pcie: {bandwidth: 63 GB/s, latency: 0.25 us, overhead: 0.1 us}
