"""The public operators. Each is a transform of a recording, and a thin prep over `pyad.call`."""
