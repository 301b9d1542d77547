"""A folder of plans that covers a range of sizes."""
