"""Helpers that know nothing of tracing.

    ownership.is_users_module(np)  # False: NumPy is a library

Read `ownership`, `trace_rules` and `pytree` first. Each of the others stands alone.
"""
