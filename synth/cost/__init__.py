"""How long a program takes when no clock guides it, and the figures that this rests on."""
