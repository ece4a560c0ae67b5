"""What each status of a call from C means."""

from pyad.call.plan.plans import Plan
from pyad.embedding.pointer_map import PointerMap
from pyad.errors import MemoryLimitError, MutationError, PreparationMismatchError, PyadError

_TOO_OLD, _CLOSED, _BUSY, _BAD_POINTER, _OVERLAP, _STALE, _RAISED, _OK = range(-7, 1)


def errors_of(plan: Plan, pointers: PointerMap) -> dict[int, tuple[type[Exception], str]]:
    """The exception and the message of each status in `pyad.h`, and of each check, in order."""
    parameters, checks = plan.spec.parameters, plan.recording.checks
    name = f"`{parameters.function}`"
    fixed = ", ".join(
        f"`{parameters.spell(pointers.slots[x.slot][0])}`"
        for x in pointers.fixed
        if x.given is not None
    )
    errors: dict[int, tuple[type[Exception], str]] = {
        _TOO_OLD: (
            PyadError,
            "The installed pyad is older than pyad.h was. Upgrade it, or build again.",
        ),
        _CLOSED: (PyadError, f"{name} was called after its pyad.embed block had ended."),
        _BUSY: (PyadError, f"Two threads called {name} at once. Enter pyad.embed for each thread."),
        _BAD_POINTER: (
            PreparationMismatchError,
            f"A call of {name} has a misaligned pointer, one for a value that is no array or "
            "number, or no `seed` or `out`; or it asks for the pullback of pyad.preallocate.",
        ),
        _OVERLAP: (
            MutationError,
            f"In a call of {name}, memory that is written is shared in a way that it was not in "
            "pyad.embed.\nPass separate arrays, or embed it with arrays that overlap alike.",
        ),
        _STALE: (
            PreparationMismatchError,
            f"The recording of {name} holds only for what pyad.embed was given as {fixed}, and a "
            "call has passed something else.\nEnter pyad.embed again for that.",
        ),
        _RAISED: (
            MemoryLimitError,
            f"A loop in {name} has outgrown the memory for its tape.\nCall the prep from Python "
            "with these arguments, which adds checkpoints, and enter pyad.embed again.",
        ),
        _OK: (PyadError, "The call has succeeded."),
    }
    for code in range(1, max(checks, default=0) + 1):
        place, cause, is_error = checks.get(code, (None, "an unused check", True))[:3]
        what, way_out = "raises", "Call the prep from Python to get the exception."
        if not is_error:
            what, way_out = "leaves its recorded path", "Enter pyad.embed again with them."
        errors[code] = (
            PyadError,
            f"{name} {what} for these arguments ({place}: {cause}).\n{way_out}",
        )
    return errors
