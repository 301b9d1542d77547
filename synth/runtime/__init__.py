"""Running a plan across processes."""
