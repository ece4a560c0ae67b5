"""Implicit parameters: arrays that `f` reaches without being passed them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from pyad.errors import NotDifferentiableError


class Params(Sequence[npt.NDArray[Any]]):
    """Arrays to differentiate with respect to, wherever `f` finds them or views of them.

    An array that is listed twice counts once.

    Examples
    --------
    >>> w = np.array([1.0, 2.0])
    >>> pyad.gradient(lambda: np.sum(w * w), wrt=pyad.Params([w]))[w]
    array([2., 4.])
    """

    def __init__(self, arrays: Iterable[npt.NDArray[Any]]) -> None:
        if isinstance(arrays, np.ndarray):
            raise TypeError("Params takes a list of arrays: write Params([w]), not Params(w).")
        listed = list(arrays)
        for k, array in enumerate(listed):
            if not isinstance(array, np.ndarray) or array.dtype.kind not in "fc":
                found = array.dtype if isinstance(array, np.ndarray) else type(array).__name__
                raise NotDifferentiableError(
                    f"Params takes floating-point arrays, but entry {k} is {found}. "
                    "Hold a single number in an array, such as np.array(0.5)."
                )
        self._arrays = tuple({id(array): array for array in listed}.values())
        self._positions = {id(array): k for k, array in enumerate(self._arrays)}

    def __getitem__(self, k: Any) -> Any:
        return self._arrays[k]

    def __len__(self) -> int:
        return len(self._arrays)

    def __contains__(self, array: object) -> bool:
        return id(array) in self._positions

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Params) and self._positions == other._positions

    def __hash__(self) -> int:
        return hash(tuple(self._positions))

    def __reduce__(self) -> tuple[Any, ...]:
        return Params, (self._arrays,)  # copies of the arrays have other identities

    def __repr__(self) -> str:
        return f"Params({', '.join(f'{a.dtype}{list(a.shape)}' for a in self)})"

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        position = self._positions.get(id(value), -1)
        if position not in range(len(self))[start:stop]:
            raise ValueError("This array is not one of the Params.")
        return position


class Grads:
    """One array for each of the `Params`, looked up by the parameter's identity: `grads[W]`."""

    __module__ = "pyad"

    def __init__(self, params: Params, arrays: Iterable[Any]) -> None:
        self.params = params
        self._arrays = tuple(arrays)
        if len(self._arrays) != len(params):
            raise ValueError(f"{len(params)} Params need as many arrays, not {len(self._arrays)}.")

    def __getitem__(self, param: npt.NDArray[Any]) -> Any:
        if param not in self.params:
            raise KeyError("Grads are looked up by identity, and this is not one of the Params.")
        return self._arrays[self.params.index(param)]

    def __contains__(self, param: object) -> bool:
        return param in self.params

    def __iter__(self) -> Iterator[npt.NDArray[Any]]:
        return iter(self.params)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"Grads({list(self._arrays)!r})"

    def values(self) -> tuple[Any, ...]:
        return self._arrays

    def items(self) -> Iterator[tuple[npt.NDArray[Any], Any]]:
        return zip(self.params, self._arrays, strict=True)
