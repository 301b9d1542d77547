"""The files that GPU runtimes load, out and in."""
