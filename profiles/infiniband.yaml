# An InfiniBand network with GPUDirect RDMA. Each GPU's profile builds on this one.
# (f) marks a figure that benchmarks/accuracy.py fitted to the sweeps of [1], (e) an estimate.
# [1] github.com/dstackai/dstack, oracle-quickstart/oci-hpc-oke, xxrjun/nccl-tests-cluster and microsoft/msccl-leaderboard
# [2] github.com/microsoft/mscclpp, test/deploy/perf_ndmv4.jsonl and perf_ndmv5.jsonl
format: synth-profile
version: 1
description: "InfiniBand between nodes, to follow a GPU's profile"
validated: {}
share:
  network: 0.965  # (f)
nccl:
  Simple: {network_latency: 6.6 us, proxy: 5.8 us}  # (f)
  LL: {network_latency: 7.2 us, proxy: 1.1 us}  # (f)
  LL128: {network_latency: 11 us, proxy: 2.7 us}  # (f)
# MSCCL++ was not measured. Its makers' small allreduce in packets takes 9 to 11 us longer on two nodes than on one [2].
mscclpp:
  Simple: {network_latency: 6.6 us, proxy: 5.8 us}  # (e): NCCL's
  LL: {network_latency: 8 us, proxy: 2 us}  # (e)
