"""What the user states: the hardware, the collective or traffic, and the sketch."""
