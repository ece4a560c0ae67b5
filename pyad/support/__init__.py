"""Helpers that know nothing of tracing."""
