"""One collective, solved for each value of some parameters and for each of several seeds."""
