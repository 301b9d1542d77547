"""A schedule as one self-contained HTML page."""
