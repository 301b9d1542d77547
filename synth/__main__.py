"""`python -m synth` is the `synth` command."""

from synth.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
