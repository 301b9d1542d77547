format: synth-sketch
version: 1
description: "NDv2: one GPU sends through the shared NIC and another receives; NVLink only inside a node"

# Pairs without an NVLink would cross PCIe, which the NIC needs.
keep:
  - {hosts: same, direct: true}

# Sending and receiving on different GPUs spreads the work of passing chunks on.
relays:
  - {sender: 0, receivers: [1]}

symmetry:
  - rotate_hosts: 1
