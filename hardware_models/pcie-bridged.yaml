# A PCIe box with NVLink bridges: 8 GPUs in 4 pairs on two sockets, 2 HDR NICs.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] github.com/stas00/ml-engineering, network/README.md
# [2] github.com/NVIDIA/nccl, src/graph/topo.h
format: synth-hardware
version: 1
description: "A PCIe box with NVLink bridges: 8 GPUs in 4 pairs on two sockets, 2 HDR NICs"
profile: a100
nodes:
  - gpus: 8
    # A typical layout (e): two sockets, each with one PCIe 4 switch that holds four GPUs and a NIC. Delays are (e).
    switches: [{name: pcie0}, {name: pcie1}]
    links:
      # PCIe 4 x16 [1].
      - pairs: [[0, pcie0], [1, pcie0], [2, pcie0], [3, pcie0], [4, pcie1], [5, pcie1], [6, pcie1], [7, pcie1]]
        bandwidth: 31 GB/s
        latency: 0.25 us
        overhead: 0.1 us
      # Both uplinks and the link between the sockets, in series. NCCL plans with 6 to 40 GB/s there [2] (e).
      - {pairs: [[pcie0, pcie1]], bandwidth: 20 GB/s, latency: 0.75 us, overhead: 0.1 us}
      # An A100 PCIe pair has twelve NVLinks of 25 GB/s [1].
      - {pairs: [[0, 1], [2, 3], [4, 5], [6, 7]], bandwidth: 300 GB/s, latency: 0.2 us, overhead: 0.1 us}
    # One HDR NIC [1] on each switch (e).
    nics:
      serves: [pcie0, pcie1]
      bandwidth: 200 Gb/s
      latency: 0.8 us  # (e)
      overhead: 0.5 us  # (e)
