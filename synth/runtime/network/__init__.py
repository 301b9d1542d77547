"""Runs plans on an engine's sends and receives, and chooses them for a network."""
