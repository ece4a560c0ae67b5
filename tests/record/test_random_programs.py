"""Random programs agree with plain NumPy and with dual numbers."""

import pytest
from random_programs import check

pytestmark = pytest.mark.filterwarnings("ignore:pyad has recorded")


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_interpreted(first):
    staged = sum(check(seed) for seed in range(first, first + 50))
    assert staged >= 25


@pytest.mark.parametrize("seed", range(300, 320))
def test_compiled(seed):
    check(seed, "compiled")
