"""FV3 output, which comes as six files named *.tile1.nc to *.tile6.nc."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ttsphere.errors import InputError
from ttsphere.readers.coordinates import printable
from ttsphere.readers.formats import open_datasets
from ttsphere.readers.layouts import Layout, check_size, cube_grid
from ttsphere.readers.variable import Variable
from ttsphere.sphere.grid import FACES
from ttsphere.sphere.regrid import CubeGrid

if TYPE_CHECKING:
    import xarray as xr

_TILE = re.compile(r"(?<=tile)[1-6](?=\.nc4?$)")
_DIMENSIONS = (("grid_yt", "grid_xt"), ("lat", "lon"), ("yaxis_1", "xaxis_1"))
_CENTRES = (("grid_lont", "grid_latt"), ("geolon", "geolat"), ("lon", "lat"))
_GEOMETRY = {name for pair in _CENTRES for name in pair} | {"area"}
# Each tile's unit vectors along its columns, along its rows and through its centre.
_FRAMES = np.array(
    [
        [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
        [[-1, 0, 0], [0, 0, 1], [0, 1, 0]],
        [[-1, 0, 0], [0, -1, 0], [0, 0, 1]],
        [[0, 0, -1], [0, -1, 0], [-1, 0, 0]],
        [[0, 0, -1], [1, 0, 0], [0, -1, 0]],
        [[0, 1, 0], [1, 0, 0], [0, 0, -1]],
    ]
)
_TURN = np.radians(-10)


def first_tile(path: Path) -> Path | None:
    """The first of the six files to which this one belongs, if its name makes it a tile."""
    return siblings(path)[0] if _TILE.search(path.name) else None


def is_tile(dataset: "xr.Dataset") -> bool:
    """A lone tile's index axes claim to be degrees, and would pass for a regional grid."""
    return (
        "grid_xt" in dataset.coords
        and np.array_equal(dataset["grid_xt"], np.arange(dataset.sizes["grid_xt"]) + 1)
        and FACES not in (dataset.sizes.get("tile"), dataset.sizes.get("nf"))
    )


def lone_tile(name: str) -> InputError:
    return InputError(
        f"{name} is one FV3 tile of six; put all six in one folder, "
        "named NAME.tile1.nc to NAME.tile6.nc"
    )


def open_tiles(path: Path) -> list["xr.Dataset"]:
    if not all(sibling.is_file() for sibling in siblings(path)):
        raise lone_tile(next(s.name for s in siblings(path) if s.is_file()))
    return [open_datasets(sibling)[0] for sibling in siblings(path)]


def variables(path: Path, tiles: list["xr.Dataset"]) -> list[Variable]:
    """The cell-centred fields of six tiles."""
    first = tiles[0]
    if any(tile.sizes != first.sizes or set(tile) != set(first) for tile in tiles):
        raise InputError(f"the six tiles of {path.name} differ in contents; use those of one run")
    dimensions = next((pair for pair in _DIMENSIONS if set(pair) <= set(first.dims)), None)
    if dimensions is None or first.sizes[dimensions[0]] != first.sizes[dimensions[1]]:
        return []
    n = first.sizes[dimensions[0]]
    try:
        check_size([FACES, n, n])
    except InputError as error:
        raise InputError(f"{path.name} {error}") from None
    grid = _centres(tiles, dimensions) or _centres_nearby(path, dimensions, n)
    notes = ["no grid files lie beside the tiles, so FV3's standard, unstretched cube is assumed"]
    layout = Layout(
        f"FV3 cubed sphere C{n}",
        dimensions,
        n,
        lambda: grid or standard_grid(n),
        notes=() if grid else tuple(notes),
    )
    return [
        Variable(printable(name), [tile[name] for tile in tiles], layout)
        for name, array in first.data_vars.items()
        if set(dimensions) <= set(array.dims) and name not in _GEOMETRY
    ]


def standard_grid(n: int) -> CubeGrid:
    """FV3's gnomonic cube, whose cells are evenly spaced along the cube's edges."""
    edges = np.sqrt(2) * np.tan(np.linspace(-1, 1, n + 1) * np.arcsin(1 / np.sqrt(3)))
    local = np.stack([*np.meshgrid(edges, edges), np.ones((n + 1, n + 1))])
    local /= np.linalg.norm(local, axis=0)
    centres = local[:, 1:, 1:] + local[:, 1:, :-1] + local[:, :-1, 1:] + local[:, :-1, :-1]
    x, y, z = np.einsum("fac,aij->cfij", _FRAMES, centres / np.linalg.norm(centres, axis=0))
    turned = (x + 1j * y) * np.exp(1j * _TURN)
    return CubeGrid(np.stack([turned.real, turned.imag, z]))


def siblings(path: Path) -> list[Path]:
    return [path.with_name(_TILE.sub(str(face + 1), path.name)) for face in range(FACES)]


def _centres(tiles: list["xr.Dataset"], dimensions: tuple[str, str]) -> CubeGrid | None:
    for names in _CENTRES:
        if all(name in t and set(t[name].dims) == set(dimensions) for name in names for t in tiles):
            lons, lats = ([t[name].transpose(*dimensions).values for t in tiles] for name in names)
            return cube_grid(np.array(lons), np.array(lats))
    return None


def _centres_nearby(path: Path, dimensions: tuple[str, str], n: int) -> CubeGrid | None:
    """The model writes its cell centres once, into the static or grid files."""
    for other in sorted(path.parent.glob("*tile1.nc*")):
        if not re.search("static|grid_spec", other.name) or other != first_tile(other):
            continue
        tiles = open_tiles(other)
        grid = _centres(tiles, dimensions)
        for tile in tiles:
            tile.close()
        if grid and grid.resolution == n:
            return grid
    return None
