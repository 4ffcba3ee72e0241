"""Fields on nested grids: every way to read them gives the same cells."""

import numpy as np
import pytest

from ttsphere.sphere.grid import FACES, Grid
from ttsphere.tt_solver.blocks.composite import Blocks, Composite
from ttsphere.tt_solver.blocks.level import sampled
from ttsphere.tt_solver.blocks.trains import Stored
from ttsphere.tt_solver.blocks.tree import Tree
from ttsphere.tt_solver.detail import Group, survey

CORNER = np.ones(3) / 3**0.5


def bump(points, centre=CORNER, radius=0.03):
    return np.exp(-np.sum((points.T - centre) ** 2, axis=-1).T / radius**2)


def bell(points, centre, radius):
    away = np.linalg.norm(points.T - centre, axis=-1).T / radius
    return np.cos(np.pi / 2 * np.minimum(away, 1)) ** 2


def fields(points):
    return np.stack([2 + points[2] + bump(points), 1e-9 * bump(points)])


@pytest.mark.parametrize("n", [384, 1536, 2048, 5120])
def test_the_coarsest_grid_has_one_block_a_face_where_it_can(n):
    assert Tree.on(Grid(n)).count(0) == 1


@pytest.fixture(scope="module", params=[Grid(160, 2, 5), Grid(168, 1, 5)], ids=["even", "odd"])
def held(request):
    """A bump on a cube's corner, with finer blocks round it only."""
    tree = Tree(request.param.n, request.param.n // 8, 3, 5)
    found = Composite.empty(tree, 2)
    for level in tree.levels:
        numbers = tree.grid(level).tile_numbers()
        if level > 1:
            numbers = numbers[bump(tree.points(level, numbers)).max(axis=(1, 2)) > 1e-30]
        found = found.with_level(level, Blocks(numbers, sampled(tree, level, fields, numbers)))
    return request.param, found


def on_faces(source, n):
    return np.stack([source.sample(face, np.arange(n), np.arange(n)) for face in range(FACES)], 1)


def test_a_few_blocks_hold_a_field(held):
    grid, composite = held
    assert composite.dense_share < 0.05
    missed = abs(on_faces(composite, grid.n) - fields(grid.all_points())).max(axis=(1, 2, 3))
    assert np.all(missed < [1e-6, 1e-15])


def test_a_coarse_levels_noise_is_hardly_amplified_at_the_cubes_edges():
    tree = Tree(48, 24, 1, 5)
    noise = np.random.default_rng(0).normal(size=(FACES, 20, 24, 24))
    coarse = Composite.empty(tree, 20).with_level(0, Blocks(np.arange(FACES), noise))
    fine = on_faces(coarse, 48)
    assert fine[..., [0, -1], 8:-8].std() < 2.5 * fine[..., 8:-8, 8:-8].std()


def test_samples_tiles_sums_and_trains_agree(held):
    grid, composite = held
    whole, rows, columns = on_faces(composite, grid.n), [0, 7, 150, 159], [3, 4, 158]
    np.testing.assert_allclose(
        composite.sample(0, np.array(rows), np.array(columns)), whole[:, 0, rows][..., columns]
    )
    np.testing.assert_allclose(composite.totals, np.sum(whole * grid.areas(), (1, 2, 3)), 1e-13)
    tiles, trains = composite.formed(grid), Stored(composite, np.ones(2)).trains(grid)
    for tile, (face, top, left) in enumerate(map(grid.tile_origin, range(grid.tile_count))):
        own = whole[:, face, top:, left:][:, : grid.tile_size, : grid.tile_size]
        for found in (tiles[tile], np.swapaxes(trains[tile].to_dense(), 0, 1)):
            assert np.all(abs(found - own).max(axis=(1, 2)) < [1e-9, 1e-18])


def test_stored_blocks_are_smaller_and_lose_no_more_than_allowed(held):
    grid, composite = held
    header, arrays = Stored(composite, np.ones(2), np.array([1e-7, 1e-16])).packed()
    assert 2 * sum(map(np.size, arrays.values())) < sum(one.values.size for one in composite.levels)
    lost = abs(on_faces(Stored.unpacked(header, arrays), grid.n) - on_faces(composite, grid.n))
    assert np.all(lost.max(axis=(1, 2, 3)) < [1e-7, 1e-16])


def test_the_blocks_round_a_corner_reach_both_other_faces():
    tree = Tree(160, 20, 3, 5)
    faces = tree.cells(3, tree.surrounded(3, np.array([0])))[0]
    assert sorted(np.unique(faces, return_counts=True)[1]) == [2, 2, 4]


@pytest.mark.parametrize("radius", [0.015, 0.05, 0.15])
@pytest.mark.parametrize("height", [1e-2, 1e-5])
def test_the_survey_finds_the_weakest_feature_whatever_its_width(radius, height):
    def field(points):
        return (points[2] + bump(points) + height * bump(points, [0.6, -0.8, 0], radius))[None]

    (weakest,) = survey(field, [Group((0,), (1.0,))], 256).weakest
    assert height / 10 < weakest < 2 * height


def test_the_survey_finds_a_feature_whose_peak_each_face_sees_on_another():
    def field(points):
        faint = 1e-5 * bell(points, [0.5733, 0.5985, 0.5595], 0.146)
        return (bump(points, [-0.6, -0.8, 0], 0.07) + faint)[None]

    (weakest,) = survey(field, [Group((0,), (1.0,))], 48).weakest
    assert 1e-6 < weakest < 2e-5


def test_the_survey_finds_a_broad_low_hill_beside_a_mountain():
    def field(points):
        mountain, hill = bell(points, [-0.876, -0.23, -0.424], 0.2), [-0.807, -0.512, 0.296]
        return (mountain + 1e-4 * bump(points, hill, 0.175))[None]

    (weakest,) = survey(field, [Group((0,), (1.0,))], 48).weakest
    assert 1e-5 < weakest < 1e-3
