"""The communication of a training step on a mesh of ranks."""
