"""The `synth` command: each module parses one subcommand, calls the API and prints."""

from synth.cli.dispatch import main

__all__ = ["main"]
