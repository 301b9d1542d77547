"""The `Plan` type: a program for each rank, how a schedule becomes one, and its static check."""
