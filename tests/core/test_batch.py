"""The batching transform, on random IR, against a NumPy reading of each member."""

import pytest
from random_batches import check


@pytest.mark.parametrize("of_directions", [False, True], ids=["members", "directions"])
@pytest.mark.parametrize(
    ("configuration", "first", "count"),
    [
        ("interpreted", 0, 10),
        ("fused", 200, 10),
        ("128-bit", 400, 2),
        ("256-bit", 501, 2),
        ("512-bit", 603, 2),
    ],
)
def test_each_member_agrees_with_the_complex_step(configuration, first, count, of_directions):
    seeds = range(first, first + count)
    judged = sum(check(seed, configuration, of_directions=of_directions) for seed in seeds)
    assert 2 * judged >= count, "too many programs were too unstable to judge"
