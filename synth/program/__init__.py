"""One graph of operations on write-once values, and the passes that prepare it for a back end."""
