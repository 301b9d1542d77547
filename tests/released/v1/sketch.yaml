format: synth-sketch
version: 1
relays: same-position
symmetry:
  - rotate_hosts: 1
chunks: 2
size: 1MiB
