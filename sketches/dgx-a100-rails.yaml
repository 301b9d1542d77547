format: synth-sketch
version: 1
description: "DGX A100: between nodes, a GPU talks only to the GPUs at its own position"

relays: same-position

symmetry:
  - shift: 1
  - rotate_hosts: 1
