# NVIDIA DGX H200. Its links are the DGX H100's: the GPUs differ only in their memory (m).
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
format: synth-hardware
version: 1
description: "NVIDIA DGX H200: 8 H200 on NVSwitch with NVLS, 8 NDR NICs"
profile: h200
nodes:
  - type: dgx-h100
