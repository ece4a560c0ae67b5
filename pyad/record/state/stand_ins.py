"""The bases of the stand-ins that plug-ins make for their libraries' objects."""

from typing import Any

from pyad.recording.reconstruct import Known, Template


class StandIn:
    """A plug-in's traced object, which knows how to reconstruct its real one."""

    __slots__ = ()

    def left_behind(self) -> Any:
        """The real object, as it is once the function has returned."""
        raise NotImplementedError

    def template_by(self, describer: Any) -> Template:
        """How each call makes the real object. `describer` does the same for what it holds."""
        return Known(self.left_behind())

    def given_to_effect(self) -> None:
        """Unknown code is going to get the real object, and may change it."""

    def as_output(self) -> object:
        """Note that it is one of the outputs, and give the object that its stores go to."""
        return self

    def as_old_as(self) -> object:
        """The object whose birth the undo log has noted in place of this one's."""
        return self

    def carried_members(self) -> dict[Any, Any] | None:
        """What a staged site carries for it, if one can. The keys hold all else about it."""
        return None

    @classmethod
    def from_carried(cls, context: Any, members: dict[Any, Any]) -> Any:
        """A new stand-in with these `carried_members`."""
        raise NotImplementedError


class Future(StandIn):
    """Work that the function has begun, such as a receive. It is true until that is done.

    Those that are done are all alike, so a loop can carry them from trip to trip.
    """


def is_done(value: object) -> bool:
    """Whether `value` is a future with nothing left to do."""
    return isinstance(value, Future) and not value
