"""What the recorder hands to the call layer."""
