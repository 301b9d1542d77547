format: synth-sketch
version: 1
description: "DGX-2: of each pair that shares a NIC, the odd GPU sends for both and the even GPU receives"

relays:
  - {sender: 1, receivers: [0], for: [0, 1]}
  - {sender: 3, receivers: [2], for: [2, 3]}
  - {sender: 5, receivers: [4], for: [4, 5]}
  - {sender: 7, receivers: [6], for: [6, 7]}
  - {sender: 9, receivers: [8], for: [8, 9]}
  - {sender: 11, receivers: [10], for: [10, 11]}
  - {sender: 13, receivers: [12], for: [12, 13]}
  - {sender: 15, receivers: [14], for: [14, 15]}

# A ring across NVSwitch: one connection a GPU, which suits large sizes.
switch_policy: few

# Every pair of GPUs does the same, and so does every node.
symmetry:
  - shift: 2
  - rotate_hosts: 1
