# DGX H100 nodes with a switch for each NIC position, and no spine.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
format: synth-hardware
version: 1
description: "DGX H100 nodes with a switch for each NIC position, and no spine"
# The nodes' figures are their type's. The network's shape is a typical one (e), as are its delays.
nodes:
  - {type: dgx-h100, count: 4}
network: rail-only
