"""What each status of a call from C means."""

from collections.abc import Iterator

from pyad.call.plan.plans import Plan
from pyad.embedding.pointer_map import PointerMap
from pyad.errors import MemoryLimitError, MutationError, PreparationMismatchError, PyadError

_TOO_OLD, _CLOSED, _BUSY, _BAD_POINTER, _OVERLAP, _STALE, _RAISED, _OK = range(-7, 1)


def errors_of(plan: Plan, pointers: PointerMap) -> dict[int, tuple[type[Exception], str]]:
    """The exception and the message of each status in `pyad.h`, and of each check, in order."""
    name, fixed = f"`{plan.spec.parameters.function}`", _fixed_arguments(plan, pointers)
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
            "number, or no `seed`, `tangent` or `out`; or it asks for a derivative that the prep "
            "was not made for.",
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
    checks = _check_messages(plan, "Enter pyad.embed again with them.")
    return errors | {code: (PyadError, text) for code, text in enumerate(checks, 1)}


def exported_messages(plan: Plan, pointers: PointerMap) -> list[str]:
    """The message of each status of an exported library, in order."""
    name = f"`{plan.spec.parameters.function}`"
    messages = {
        _BAD_POINTER: f"A call of {name} has a misaligned pointer, or a null argument or `work`.",
        _OVERLAP: f"In a call of {name}, memory that is written is shared in a way that it was not "
        "in pyad.export.\nPass separate arrays, or export it with arrays that overlap alike.",
        _STALE: f"The library of {name} holds only for what pyad.export was given as "
        f"{_fixed_arguments(plan, pointers)}, and a call has passed something else.\n"
        "Export it again for that.",
        _RAISED: f"A loop in {name} has outgrown the work array.\nExport it again with these "
        "arguments, which adds checkpoints if it must, or with a higher `memory_limit`.",
        _OK: "The call has succeeded.",
    }
    unused = "This status is not one that the library gives."
    return [
        *(messages.get(status, unused) for status in range(_TOO_OLD, 1)),
        *_check_messages(plan, "Export it again with them."),
    ]


def _fixed_arguments(plan: Plan, pointers: PointerMap) -> str:
    paths = (pointers.slots[fixed.slot][0] for fixed in pointers.fixed if fixed.given is not None)
    return ", ".join(f"`{plan.spec.parameters.spell(path)}`" for path in paths)


def _check_messages(plan: Plan, to_take_another_path: str) -> Iterator[str]:
    """For each code from 1 up."""
    name, checks = f"`{plan.spec.parameters.function}`", plan.recording.checks
    for code in range(1, max(checks, default=0) + 1):
        place, cause, is_error = checks.get(code, (None, "an unused check", True))[:3]
        what, way_out = "raises", "Call the prep from Python to get the exception."
        if not is_error:
            what, way_out = "leaves its recorded path", to_take_another_path
        yield f"{name} {what} for these arguments ({place}: {cause}).\n{way_out}"
