"""Builds a schedule that repeats in time, from a solution for each kind of host and one for the network between."""
