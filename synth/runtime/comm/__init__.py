"""Collectives in users' own programs: a communicator, its launcher, and what is built on it."""
