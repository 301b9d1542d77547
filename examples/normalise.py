"""Normalise a matrix that is spread in blocks over a 2 x 2 mesh, so that each of its rows sums to one."""

import numpy as np

import synth

MATRIX = np.arange(1.0, 25.0).reshape(4, 6)


def normalise(comm):
    mesh = synth.Mesh(comm, {"rows": 2, "columns": 2})
    band = np.vsplit(MATRIX, mesh.axis_size("rows"))[mesh.axis_index("rows")]
    block = np.hsplit(band, mesh.axis_size("columns"))[mesh.axis_index("columns")]

    block = block / mesh.psum(block.sum(axis=1, keepdims=True), "columns")

    band = mesh.all_gather(block, "columns", axis=1, tiled=True)
    return mesh.all_gather(band, "rows", axis=0, tiled=True)


if __name__ == "__main__":
    print(synth.launch(normalise, 4)[0].round(3))
