"""Our schedules beside the textbook algorithms, a user's files and the bound."""
