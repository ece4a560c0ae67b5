"""The registered rules."""

EDITION: list[object] = [object()]
"""Its one item is replaced whenever a rule is registered. Every variant guards it."""
