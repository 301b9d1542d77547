"""Conjugate gradients on a tridiagonal system, with residuals that are bit-identical on any number of ranks."""

import numpy as np

import synth

UNKNOWNS, STEPS, DIAGONAL = 101, 40, 2.5  # the entries beside the diagonal are -1
RIGHT_SIDE = np.random.default_rng(0).standard_normal(UNKNOWNS)


def solve(comm, total=synth.reproducible_sum):
    """Return the solution, and the residual's norm after each step."""
    shares = np.array_split(np.arange(UNKNOWNS), comm.size)
    rows, counts = shares[comm.rank], [len(share) for share in shares]

    def times_matrix(vector):
        whole = np.pad(comm.allgather(vector, counts=counts), 1)
        return DIAGONAL * vector - whole[rows] - whole[rows + 2]

    x, residual = np.zeros(len(rows)), RIGHT_SIDE[rows]
    direction, square, norms = residual, total(comm, residual * residual), []
    for _ in range(STEPS):
        image = times_matrix(direction)
        step = square / total(comm, direction * image)
        x, residual = x + step * direction, residual - step * image
        previous, square = square, total(comm, residual * residual)
        direction = residual + square / previous * direction
        norms.append(float(np.sqrt(square)))
    return comm.allgather(x, counts=counts), norms


if __name__ == "__main__":
    for ranks in (2, 3, 4):
        _, norms = synth.launch(solve, ranks)[0]
        print(f"{ranks} ranks: the last residual is {norms[-1].hex()}")
