"""Code and objects that pyad can't see into."""
