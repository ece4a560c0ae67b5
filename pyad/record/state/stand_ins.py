"""The bases of the stand-ins that plug-ins make for their libraries' objects."""

from typing import Any


class StandIn:
    """A plug-in's traced object, which knows how to reconstruct its real one."""

    __slots__ = ()

    def left_behind(self) -> Any:
        """The real object, as it is once the function has returned."""
        raise NotImplementedError


class Future(StandIn):
    """Work that the function has begun, such as a receive. It is true until that is done.

    Those that are done are all alike, so a loop can carry them from trip to trip.
    """


def is_done(value: object) -> bool:
    """Whether `value` is a future with nothing left to do."""
    return isinstance(value, Future) and not value
