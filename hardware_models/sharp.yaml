# DGX H100 nodes on a SHARP network, whose switch can reduce and multicast.
# Rates are peak, in each direction. (m) marks a figure from memory and unchecked, (e) an estimate.
format: synth-hardware
version: 1
description: "DGX H100 nodes on a SHARP network, whose switch can reduce and multicast"
# The nodes' figures are their type's. The network's shape is a typical one (e), as are its delays.
nodes:
  - {type: dgx-h100, count: 4}
network: {kind: switch, multicast: true, reduce: true}
