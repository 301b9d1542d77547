# NVIDIA DGX-2.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] github.com/stas00/ml-engineering, network/README.md
# [2] github.com/microsoft/taccl, taccl/topologies/generic.py and taccl/examples/topo
format: synth-hardware
version: 1
description: "NVIDIA DGX-2: 16 V100 on NVSwitch, 8 EDR NICs"
profile: v100
nodes:
  - gpus: 16
    # Six NVLinks of 25 GB/s a GPU [1], striped over all switch chips; [2] measured 131 GB/s.
    # A message costs 0.3 us over its two links [2], split into latency and overhead (e).
    switches:
      - name: nvswitch
        gpus: {bandwidth: 150 GB/s, latency: 0.1 us, overhead: 0.1 us}
    # One NIC for each pair of GPUs [2]. A message between nodes costs 2.6 us in all [2]; the split is (e).
    nics:
      count: 8
      bandwidth: 100 Gb/s  # (m); [2] measured 10 GB/s
      latency: 0.8 us
      overhead: 0.5 us
      pcie: {bandwidth: 15.75 GB/s, latency: 0.25 us, overhead: 0.1 us}  # PCIe 3 x16 (m)
