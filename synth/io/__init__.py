"""Reading what people write, and writing results safely."""
