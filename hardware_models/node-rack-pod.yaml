# DGX H100 nodes, 4 per rack and 8 racks per pod, oversubscribed 2 to 1 at each level.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
format: synth-hardware
version: 1
description: "DGX H100 nodes, 4 per rack and 8 racks per pod, oversubscribed 2 to 1 at each level"
# The nodes' figures are their type's. The network's shape is a typical one (e), as are its delays.
nodes:
  - {type: dgx-h100, count: 8}
network:
  tiers:
    - {name: rack, size: 4, oversubscription: 2}
    - {name: pod, size: 8, oversubscription: 2}
