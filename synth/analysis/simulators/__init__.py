"""A schedule in the forms that other simulators read, for a second opinion on its time."""
