"""Why a schedule takes the time that it does."""
