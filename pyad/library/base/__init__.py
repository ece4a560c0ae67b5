"""What every implementation is made of: operands, element rules, indexing and calls."""
