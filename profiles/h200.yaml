# NVIDIA H200. It is an H100 with more and faster memory, so every figure is the H100's (e).
format: synth-profile
version: 1
description: "NVIDIA H200, on InfiniBand (the H100's figures)"
base: h100
