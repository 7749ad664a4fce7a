"""The training set of cases that a user has kept, and the runs on it."""
