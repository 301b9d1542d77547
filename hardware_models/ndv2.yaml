# Azure NDv2.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] github.com/stas00/ml-engineering, network/README.md
# [2] github.com/microsoft/taccl, taccl/topologies/generic.py and taccl/examples/topo
# [3] github.com/MicrosoftDocs/azure-compute-docs, ndv2-series-summary.md
format: synth-hardware
version: 1
description: "Azure NDv2: 8 V100 in an NVLink cube mesh, sharing 1 EDR NIC"
profile: v100
nodes:
  - gpus: 8
    # Wiring from [2]. An NVLink carries 25 GB/s [1]; [2] measured 22.8.
    # A message costs 0.3 us [2], split into latency and overhead (e).
    links:
      - pairs: [[0, 1], [0, 4], [1, 3], [2, 3], [2, 6], [4, 5], [5, 7], [6, 7]]
        bandwidth: 50 GB/s
        latency: 0.2 us
        overhead: 0.1 us
      - pairs: [[0, 2], [0, 3], [1, 2], [1, 5], [3, 7], [4, 6], [4, 7], [5, 6]]
        bandwidth: 25 GB/s
        latency: 0.2 us
        overhead: 0.1 us
    # A message between nodes costs 2.6 us in all [2]; the split is (e).
    # The PCIe tree is one switch here (e): each of its links is faster than the NIC that all eight GPUs share.
    nics:
      count: 1
      bandwidth: 100 Gb/s  # [3]; [2] measured 10 GB/s
      latency: 0.8 us
      overhead: 0.5 us
      pcie: {bandwidth: 15.75 GB/s, latency: 0.25 us, overhead: 0.1 us}  # PCIe 3 x16 (m)
