"""The errors that pyad raises, and its warning. Each names the cause, the place and a way out."""


class PyadError(Exception):
    """The base of every error that pyad itself raises."""

    __module__ = "pyad"


class PreparationMismatchError(PyadError, ValueError):
    """A shape, dtype or structure of an argument, `seed` or `out` differs from the prepared one."""

    __module__ = "pyad"


class MutationError(PyadError, ValueError):
    """A write reaches memory that must not change, such as a `Constant` or a read-only array."""

    __module__ = "pyad"


class NotDifferentiableError(PyadError, TypeError):
    """`wrt` names something with no floating-point data in it."""

    __module__ = "pyad"


class UnsupportedError(PyadError, NotImplementedError):
    """pyad can't follow an operation, or a recording is past its size limit."""

    __module__ = "pyad"


class MemoryLimitError(PyadError, MemoryError):
    """No plan fits in `memory_limit`. The message gives the least that would."""

    __module__ = "pyad"


class CommunicationError(PyadError, RuntimeError):
    """Another MPI rank has failed, or the messages of two ranks don't match."""

    __module__ = "pyad"


class ConvergenceError(PyadError, RuntimeError):
    """`fixed_point` finds no solution, or `implicit` is given none, or a singular one."""

    __module__ = "pyad"


class DerivativeWarning(UserWarning):
    """The result stands, but it may not be the derivative that you mean."""

    __module__ = "pyad"
