"""The state of one run of the user's function."""
