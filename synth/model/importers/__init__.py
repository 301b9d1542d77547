"""From what other tools say about a machine to a short, commented model."""
