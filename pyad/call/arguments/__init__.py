"""The arguments of a call: which are selected, and their structure."""
