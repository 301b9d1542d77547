"""Sketches: what a person knows about a good schedule, and the `Rules` it becomes on a fabric."""
