# Imported from nvidia-smi topo -m. Rates are in each direction.
# The source does not say the following. Edit this file, or import again with --set NAME=VALUE.
#   assumed nvlink=25 GB/s: one NVLink of a GPU with 12 NVLinks, such as the A100
#   assumed pcie=31 GB/s: x16 beside a GPU with 12 NVLinks, such as the A100
#   assumed nic=200 Gb/s: each NIC beside a GPU with 12 NVLinks, such as the A100
#   assumed socket=20 GB/s: between NUMA nodes; NCCL plans with 6 to 40 GB/s
#   assumed latency=0.2 us: of each link; `synth hardware calibrate` can fit it
#   assumed overhead=0.1 us: of each link; `synth hardware calibrate` can fit it
#   assumed nic-latency=1 us: of each link to the network; `synth hardware calibrate` can fit it
#   assumed nic-overhead=0.5 us: of each link to the network; `synth hardware calibrate` can fit it
#   assumed that one non-blocking switch joins the nodes: give a topology.conf too, or edit `network`
format: synth-hardware
version: 1
nodes:
  - count: 2
    gpus: 2
    switches: [{name: cpu0}, {name: pcie0}, {name: cpu1}, {name: pcie1}]
    links:
      - {pairs: [[0, 1]],
         bandwidth: 300 GB/s, latency: 0.2 us, overhead: 0.1 us}  # assumed: latency, nvlink, overhead
      - {pairs: [[pcie0, cpu0], [0, pcie0], [pcie1, cpu1], [1, pcie1]],
         bandwidth: 31 GB/s, latency: 0.2 us, overhead: 0.1 us}  # assumed: latency, overhead, pcie
      - {pairs: [[cpu0, cpu1]],
         bandwidth: 20 GB/s, latency: 0.2 us, overhead: 0.1 us}  # assumed: latency, overhead, socket
    nics:
      serves: [pcie0, pcie1]
      bandwidth: 25 GB/s  # assumed: nic
      latency: 1 us  # assumed: nic-latency
      overhead: 0.5 us  # assumed: nic-overhead
network: switch
