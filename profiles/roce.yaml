# A RoCE network with GPUDirect RDMA. Every figure is an estimate (e): InfiniBand's, with 2% of the rate lost to longer
# headers and 2 us added for Ethernet switches.
format: synth-profile
version: 1
description: "RoCE between nodes, to follow a GPU's profile (estimated)"
base: infiniband
validated: {multi-node: false}
share:
  network: 0.946
nccl:
  Simple: {network_latency: 8.6 us}
  LL: {network_latency: 9.2 us}
  LL128: {network_latency: 13 us}
mscclpp:
  Simple: {network_latency: 8.6 us}
  LL: {network_latency: 10 us}
