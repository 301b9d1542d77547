# NVIDIA DGX B200.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] github.com/stas00/ml-engineering, network/README.md
format: synth-hardware
version: 1
description: "NVIDIA DGX B200: 8 B200 on NVSwitch with NVLS, 8 NDR NICs"
profile: b200
nodes:
  - gpus: 8
    # Eighteen NVLinks of 50 GB/s a GPU, into switches that can reduce and multicast [1]. Delays are (e).
    switches:
      - name: nvswitch
        gpus: {bandwidth: 900 GB/s, latency: 0.1 us, overhead: 0.1 us}
        multicast: true
        reduce: true
    # One NDR NIC a GPU, on PCIe 5 x16 (m).
    nics:
      count: 8
      bandwidth: 400 Gb/s
      latency: 0.8 us  # (e)
      overhead: 0.5 us  # (e)
      pcie: {bandwidth: 63 GB/s, latency: 0.25 us, overhead: 0.1 us}
