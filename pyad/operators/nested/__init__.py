"""What rules and operators do when the function that is being recorded calls them."""
