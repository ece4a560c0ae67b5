"""Finding the variant that holds, and running it."""
