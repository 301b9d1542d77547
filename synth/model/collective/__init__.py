"""Collectives as data: who has each shard, and who needs it."""
