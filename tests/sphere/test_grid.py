import numpy as np
import pytest

from ttsphere.sphere.grid import FRAMES, Grid
from ttsphere.sphere.topology import links


def test_frames_are_right_handed():
    assert np.allclose(np.linalg.det(FRAMES), 1)


def test_areas_cover_the_sphere_at_second_order():
    coarse, fine = (abs(6 * Grid(n).areas().sum() - 4 * np.pi) for n in (16, 32))
    assert coarse / fine == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("n", [8, 9])
def test_locate_inverts_points(n):
    for face in range(6):
        found, rows, columns = Grid(n).locate(Grid(n).points(face))
        assert (found == face).all()
        assert np.allclose([rows, columns], np.indices((n, n)))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_linked_sides_are_the_same_points(count):
    grid = Grid(4 * count, count)

    def side_points(tile, side):
        face, row, column = grid.tile_origin(tile)
        along, at = np.arange(4), 4 * (side % 2) - 0.5
        rows, columns = (at, along) if side < 2 else (along, at)
        return grid.points_at(face, row + rows, column + columns)

    for tile, sides in enumerate(links(count)):
        for side, link in enumerate(sides):
            theirs = side_points(link.tile, link.side)[:, :: -1 if link.reversed else 1]
            assert np.allclose(side_points(tile, side), theirs)
    assert sum(link.folded for sides in links(count) for link in sides) == 24 * count
