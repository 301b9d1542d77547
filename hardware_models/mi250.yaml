# AMD MI250: 4 packages as 8 ranks on direct xGMI, 8 HDR NICs.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] github.com/olcf/olcf-user-docs, systems/frontier_user_guide.rst
# [2] github.com/ROCm/rccl, tools/topo_expl/models
format: synth-hardware
version: 1
description: "AMD MI250: 4 packages as 8 ranks on direct xGMI, 8 HDR NICs"
profile: mi250
nodes:
  - gpus: 8
    # An xGMI link carries 50 GB/s [1]. Wiring varies by vendor; this is topo_8p1h_4.xml of [2]. Delays are (e).
    links:
      - {pairs: [[0, 1], [2, 3], [4, 5], [6, 7]], bandwidth: 200 GB/s, latency: 0.2 us, overhead: 0.1 us}
      - {pairs: [[0, 6], [2, 4]], bandwidth: 100 GB/s, latency: 0.2 us, overhead: 0.1 us}
      - pairs: [[0, 2], [1, 3], [1, 5], [3, 7], [4, 6], [5, 7]]
        bandwidth: 50 GB/s
        latency: 0.2 us
        overhead: 0.1 us
    # Two NICs on each package's PCIe 4 switch [2], taken as one a die (e).
    nics:
      count: 8
      bandwidth: 200 Gb/s
      latency: 0.8 us  # (e)
      overhead: 0.5 us  # (e)
      pcie: {bandwidth: 31 GB/s, latency: 0.25 us, overhead: 0.1 us}
