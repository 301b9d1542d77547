format: synth-step
version: 1
axes:
  - {name: data, size: 2, collectives: {collective: allreduce, size: 1MiB}}
  - {name: tensor, size: 2, collectives: {collective: allgather, size: 1MiB, count: 3}}
