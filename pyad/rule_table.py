"""Where stored pickles look for `RuleConfig`."""

from pyad.support.rule_table import RuleConfig

__all__ = ["RuleConfig"]
