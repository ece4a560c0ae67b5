"""The whole core, on random IR, against a NumPy reading of the same programs."""

import pytest
from random_ir import check


def check_first_stable(first, configuration, **kind):
    """Check programs from this seed on, until one is stable enough to judge."""
    judged = any(check(seed, configuration, **kind) for seed in range(first, first + 20))
    assert judged, "the generator makes too few stable programs"


@pytest.mark.parametrize("forward_mode", [False, True], ids=["adjoint", "tangent"])
@pytest.mark.parametrize(
    ("configuration", "first", "count"),
    [
        ("interpreted", 0, 20),
        ("fused", 200, 20),
        ("128-bit", 400, 5),
        ("256-bit", 500, 5),
        ("512-bit", 600, 5),
        ("pieces", 700, 3),
        ("statements", 800, 2),
    ],
)
def test_random_programs_agree_with_the_complex_step(configuration, first, count, forward_mode):
    runs = sum(check(seed, configuration, forward_mode) for seed in range(first, first + count))
    assert runs >= 2 * count, "too many programs were too unstable to judge"


@pytest.mark.parametrize(("configuration", "seed"), [("fused", 0), ("fused", 1), ("threaded", 0)])
def test_random_formulas_agree_in_tiles(configuration, seed):
    check_first_stable(seed, configuration, long=True)


@pytest.mark.parametrize(
    ("configuration", "seed"), [("128-bit", 9), ("256-bit", 32), ("512-bit", 35), ("threaded", 36)]
)
def test_random_programs_agree_on_short_rows_and_transposes(configuration, seed):
    check_first_stable(seed, configuration, layouts=True)


@pytest.mark.parametrize(
    ("configuration", "seed"),
    [("128-bit", 3), ("256-bit", 7), ("512-bit", 10), ("statements", 1), ("threaded", 8)],
)
def test_random_programs_agree_on_matrix_products(configuration, seed):
    check_first_stable(seed, configuration, products=True)
