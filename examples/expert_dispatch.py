"""A mixture-of-experts layer with one expert a rank: tokens go out and come back by uneven alltoall, unpadded."""

import numpy as np

import synth

EXPERTS, WIDTH = 4, 8
GATE = np.random.default_rng(0).standard_normal((WIDTH, EXPERTS))
WEIGHTS = np.random.default_rng(1).standard_normal((EXPERTS, WIDTH, WIDTH))


def layer(comm):
    """Return this rank's tokens, and what their experts made of them."""
    tokens = np.random.default_rng(10 + comm.rank).standard_normal((3 + 5 * comm.rank, WIDTH))
    experts = (tokens @ GATE).argmax(axis=1)
    order = np.argsort(experts, kind="stable")
    sent = np.bincount(experts, minlength=EXPERTS)
    received = comm.alltoall(sent)

    work = comm.alltoall(tokens[order], counts=sent)
    answers = comm.alltoall(np.tanh(work @ WEIGHTS[comm.rank]), counts=received)

    outputs = np.empty_like(tokens)
    outputs[order] = answers
    return tokens, outputs


if __name__ == "__main__":
    for rank, (tokens, outputs) in enumerate(synth.launch(layer, EXPERTS)):
        print(f"rank {rank}: {len(tokens)} tokens, mean output {outputs.mean():.4f}")
