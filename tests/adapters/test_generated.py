"""`emulate` against a plain code hook, on a few of the programs that generated.py makes."""

import pytest

from tests.adapters.generated import check

# These have retpolines, far thunks, calls by bx, longjmp, and soft floats that run into an entry.
SEEDS = [*range(7), 8, 10, 11, 19, 21, 24, 41, 72, 99]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_tree_and_each_address_equal_a_code_hooks(seed, tmp_path):
    assert check(seed, tmp_path) == []
