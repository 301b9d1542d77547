format: synth-traffic
version: 1
collective: alltoall
ranks: 0-2
counts: [[0, 3, 1], [2, 0, 5], [1, 1, 0]]
