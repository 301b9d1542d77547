"""A fabric, a collective and a sketch, put in the terms the solver works in."""
