"""The `Schedule` type and its files."""
