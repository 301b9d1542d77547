"""Ways to choose each chunk's route without a constraint solver."""
