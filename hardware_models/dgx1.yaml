# NVIDIA DGX-1 with V100 GPUs, numbered as its nvidia-smi topo -m shows them.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] github.com/stas00/ml-engineering, network/README.md
# [2] github.com/microsoft/taccl, taccl/topologies/generic.py and taccl/examples/topo
format: synth-hardware
version: 1
description: "NVIDIA DGX-1: 8 V100 in an NVLink cube mesh, 4 EDR NICs"
profile: v100
nodes:
  - gpus: 8
    # Six NVLinks of 25 GB/s a GPU [1]. A message costs 0.3 us [2], split into latency and overhead (e).
    links:
      - pairs: [[0, 3], [0, 4], [1, 2], [1, 5], [2, 3], [4, 7], [5, 6], [6, 7]]
        bandwidth: 50 GB/s
        latency: 0.2 us
        overhead: 0.1 us
      - pairs: [[0, 1], [0, 2], [1, 3], [2, 6], [3, 7], [4, 5], [4, 6], [5, 7]]
        bandwidth: 25 GB/s
        latency: 0.2 us
        overhead: 0.1 us
    # One NIC for each pair of GPUs. A message between nodes costs 2.6 us in all [2]; the split is (e).
    nics:
      count: 4
      bandwidth: 100 Gb/s  # (m)
      latency: 0.8 us
      overhead: 0.5 us
      pcie: {bandwidth: 15.75 GB/s, latency: 0.25 us, overhead: 0.1 us}  # PCIe 3 x16 (m)
