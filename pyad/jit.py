"""Turns a function into a program that is ready to run."""

from pyad import _core


def program_for(function: _core.Function, compiled: bool) -> _core.Program:
    return _core.Program(function)
