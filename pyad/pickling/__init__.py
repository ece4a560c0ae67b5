"""A prep as a pickle: plain data, in the format that `docs/pickles.md` sets out.

>>> import pickle
>>> pickle.loads(pickle.dumps(pyad.prepare_gradient(np.square, 1.0))).gradient(3.0)
6.0

Stored pickles name `blank` and `fill`, so those two must stay here. They are two steps so that `f`
may be a method of an object that holds the prep. Then read `recipes`, `signatures`, `environment`,
`substitutes`, `snapshots` and `transformed_functions`.
"""

import pickle
from typing import Any

FORMAT = 1


def reduce(prep: Any) -> tuple[Any, ...]:
    """What `__reduce__` returns for a prep or an objective."""
    from pyad.pickling.recipes import recipe_of

    operator, recipe = recipe_of(prep)
    return blank, (FORMAT, operator), recipe, None, None, fill


def reduce_transformed_function(function: Any) -> str | tuple[Any, ...]:
    """What `__reduce__` returns for the result of `grad`, `value_and_grad` or `vmap`."""
    from pyad.pickling import transformed_functions

    if transformed_functions.goes_by_name(function):
        return str(function.__qualname__)
    recipe = transformed_functions.recipe_of(function)
    return blank, (FORMAT, recipe["operator"]), recipe, None, None, fill


def blank(version: int, operator: str) -> Any:
    """An empty prep. This comes first in a pickle, so nothing else of a newer one is read."""
    if version > FORMAT:
        raise pickle.UnpicklingError(
            f"This prep was pickled in format {version}, and this pyad reads formats up to "
            f"{FORMAT}.\nUpgrade pyad here, or prepare the function again."
        )
    from pyad.pickling.recipes import OPERATORS
    from pyad.pickling.transformed_functions import KINDS

    kind: Any = KINDS.get(operator) or OPERATORS[operator].kind
    return kind.__new__(kind)


def fill(prep: Any, recipe: dict[str, Any]) -> None:
    """Complete what `blank` gave. Its first call does the recording."""
    from pyad.pickling import recipes, transformed_functions

    is_function = recipe["operator"] in transformed_functions.KINDS
    (transformed_functions if is_function else recipes).follow_recipe(prep, recipe)
