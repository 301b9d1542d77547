"""The independent check of a schedule. It shares no logic with the solver."""
