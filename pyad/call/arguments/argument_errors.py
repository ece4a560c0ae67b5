"""The errors that a call raises about its `out` and `args_to_zero`."""

import numpy as np

from pyad.errors import MutationError, PreparationMismatchError


def overlap(target: str, other: str) -> MutationError:
    return MutationError(
        f"`{target}` shares elements with `{other}`, which writing it would change.\n"
        "Pass a separate array as `out`."
    )


def unwritable(target: str, array: np.ndarray) -> MutationError:
    problem = "repeats its elements" if array.flags.writeable else "is read-only"
    return MutationError(f"`{target}` {problem}. Pass an array that can be written as `out`.")


def one_buffer_for_several_seeds() -> ValueError:
    return ValueError(
        "With several `seeds`, a cotangent that `args_to_zero` adds to needs a buffer for each "
        "seed. Pass them in `out`; to sum over the seeds, list one array for all of them."
    )


def check_args_to_zero(flags: object, count: int) -> None:
    if not isinstance(flags, tuple | list | np.ndarray) or len(flags) != count:
        raise PreparationMismatchError(
            f"`args_to_zero` needs one bool for each of the {count} arguments, not {flags!r}."
        )
    for flag in flags:
        if flag not in (True, False):
            raise TypeError(f"`args_to_zero` takes bools, not {flag!r}.")
