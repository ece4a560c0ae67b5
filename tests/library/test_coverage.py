"""NumPy's overridable functions are all accounted for, and the manual lists those supported."""

import re

import numpy as np
from numpy.testing import overrides
from operation_listing import PAGE, sections

from pyad.library.dispatch import is_implemented

# Their results are integers, bools or text, or they take no array.
WITHOUT_A_DERIVATIVE = set(
    """
    array2string array_repr array_str bitwise_count busday_count busday_offset datetime_as_string
    einsum_path frombuffer fromfile fromstring gcd genfromtxt is_busday isin isnat lcm lexsort
    loadtxt matrix_rank min_scalar_type packbits save savetxt savez savez_compressed spacing tri
    in1d unpackbits
    """.split()
)


def overridable():
    """By name, those of the numerical namespaces."""
    found = (
        overrides.get_overridable_numpy_array_functions() | overrides.get_overridable_numpy_ufuncs()
    )
    modules = (np, np.linalg, np.fft, np.emath, np.lib.stride_tricks, np.polynomial.polynomial)
    public = [vars(module).get(f.__name__) for f in found for module in modules]
    return {function: function.__name__ for function in public if function in found}


def test_every_overridable_function_is_supported_or_listed():
    missing = {name for function, name in overridable().items() if not is_implemented(function)}
    assert missing <= WITHOUT_A_DERIVATIVE


def test_manual_lists_what_the_registry_holds():
    page = PAGE.read_text()
    for title, (owner, names) in sections().items():
        section = page.partition(f"### {title}\n")[2].partition("###")[0]
        # The page may come from a later NumPy or SciPy, with more names.
        assert [n for n in re.findall(r"`(\w+)`", section) if hasattr(owner, n)] == names
