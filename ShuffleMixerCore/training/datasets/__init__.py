"""Finding the cases in data as users have it."""
