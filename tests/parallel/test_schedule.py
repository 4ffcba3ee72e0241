import itertools

import numpy as np
import pytest

from ttsphere.parallel.colouring import colour_edges
from ttsphere.parallel.exchange import schedule


def assert_proper(stages):
    for pairs in stages:
        ends = [end for pair in pairs for end in pair]
        assert len(ends) == len(set(ends))


def test_the_twelve_cube_edges_swap_in_four_stages():
    stages = schedule(1, 6).stages
    assert [len(pairs) for pairs in stages] == [3, 3, 3, 3]
    assert_proper(stages)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_one_tile_a_device_always_takes_four_stages(count):
    stages = schedule(count, 6 * count**2).stages
    assert len(stages) == 4
    assert_proper(stages)


@pytest.mark.parametrize("seed", range(20))
def test_any_graph_is_coloured_completely_and_with_few_colours(seed):
    random = np.random.default_rng(seed)
    edges = [pair for pair in itertools.combinations(range(12), 2) if random.random() < 0.4]
    stages = colour_edges(edges)
    assert_proper(stages)
    assert sorted(pair for pairs in stages for pair in pairs) == edges
    assert len(stages) <= np.bincount(np.ravel(edges)).max() + 2
