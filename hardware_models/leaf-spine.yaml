# DGX A100 nodes, 2 to a leaf switch, under a spine oversubscribed 2 to 1.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
format: synth-hardware
version: 1
description: "DGX A100 nodes, 2 to a leaf switch, under a spine oversubscribed 2 to 1"
# The nodes' figures are their type's. The network's shape is a typical one (e), as are its delays.
nodes:
  - {type: dgx-a100, count: 4}
network:
  tiers:
    - {name: leaf, size: 2, oversubscription: 2}
