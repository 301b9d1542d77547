"""The constraint model, and the parts of a schedule that it is given to improve."""
