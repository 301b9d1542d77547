"""Hardware models: what people write, and the `Fabric` it becomes."""
