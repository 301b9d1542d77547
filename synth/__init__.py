"""Topology-aware synthesis of collective-communication schedules."""
