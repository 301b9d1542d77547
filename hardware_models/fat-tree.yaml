# DGX A100 nodes in a three-tier fat tree with full bisection: 2 per leaf, 2 leaves per pod.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
format: synth-hardware
version: 1
description: "DGX A100 nodes in a three-tier fat tree with full bisection: 2 per leaf, 2 leaves per pod"
# The nodes' figures are their type's. The network's shape is a typical one (e), as are its delays.
nodes:
  - {type: dgx-a100, count: 8}
network:
  tiers:
    - {name: leaf, size: 2}
    - {name: pod, size: 2}
