"""Questions about schedules and clusters: how much faster, why, and what if."""
