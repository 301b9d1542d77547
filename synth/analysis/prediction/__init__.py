"""Expected times over a range of sizes, and what a measured shortfall points to."""
