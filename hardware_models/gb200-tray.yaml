# One compute tray of an NVIDIA GB200 NVL72: 4 GPUs, whose NVLinks go to the rack's switches.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
# [1] github.com/stas00/ml-engineering, network/README.md
# [2] docs.nvidia.com, Base Command Manager, "NVLink Switch Integration"
format: synth-hardware
version: 1
description: "NVIDIA GB200 NVL72 by the tray: 4 GPUs per node, and 18 nodes to an NVLink domain"
nodes:
  # One NIC a GPU [1].
  - {type: gb200-nvl72, gpus: 4, nics: 4}
nvlink_domains: 18  # [2]
