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

# So each PCIe link is used one way only. Saying so lets the lower bound count on it.
forbid:
  - {link: [0, nic0], both_ways: false}
  - {link: [nic0, 1], both_ways: false}
  - {link: [2, nic1], both_ways: false}
  - {link: [nic1, 3], both_ways: false}
  - {link: [4, nic2], both_ways: false}
  - {link: [nic2, 5], both_ways: false}
  - {link: [6, nic3], both_ways: false}
  - {link: [nic3, 7], both_ways: false}
  - {link: [8, nic4], both_ways: false}
  - {link: [nic4, 9], both_ways: false}
  - {link: [10, nic5], both_ways: false}
  - {link: [nic5, 11], both_ways: false}
  - {link: [12, nic6], both_ways: false}
  - {link: [nic6, 13], both_ways: false}
  - {link: [14, nic7], both_ways: false}
  - {link: [nic7, 15], both_ways: false}

# A ring across NVSwitch: one connection a GPU, which suits large sizes.
switch_policy: few

# Every pair of GPUs does the same, and so does every node.
symmetry:
  - shift: 2
  - rotate_hosts: 1
