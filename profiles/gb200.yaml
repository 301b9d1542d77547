# NVIDIA GB200. One fit covers it and the B200, whose profile gives the sources. Only one tray of four was measured.
format: synth-profile
version: 1
description: "NVIDIA GB200, on InfiniBand"
base: b200
validated: {one-node: true}
