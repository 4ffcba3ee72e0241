"""Everything usable in the files that a user names."""

import glob
from contextlib import ExitStack
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ttsphere.errors import InputError
from ttsphere.readers import fv3
from ttsphere.readers.coordinates import is_named, printable
from ttsphere.readers.formats import is_zarr, open_datasets, reading
from ttsphere.readers.layouts import NotAField
from ttsphere.readers.variable import Variable

if TYPE_CHECKING:
    import xarray as xr

_RUN_FIELDS = "fields.nc"
_GEOMETRY = ("area", "cell_area", "areacella")


@dataclass
class Source:
    """Global fields by name. Use it in a `with` block, which closes the files."""

    name: str
    variables: dict[str, Variable] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)  # why each other field cannot be used
    notes: list[str] = field(default_factory=list)
    _files: ExitStack = field(default_factory=ExitStack)

    @classmethod
    def of(cls, data: "xr.DataArray | xr.Dataset") -> "Source":
        """Fields that are already open in xarray."""
        import xarray as xr

        if isinstance(data, xr.DataArray):
            source = cls("the array")
            source._add(Variable.of(data))
        else:
            source = cls("the dataset")
            source._add_dataset(data)
            source._require_fields()
        return source

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._files.close()

    def __getitem__(self, name: str) -> Variable:
        if name in self.variables:
            return self.variables[name]
        if name in self.refused:
            raise InputError(self.refused[name])
        raise InputError(
            f"{self.name} has no field {printable(name)}; choose from {', '.join(self.variables)}"
        )

    def _require_fields(self) -> None:
        if not self.variables:
            cause = "no field has latitude and longitude axes; give a global gridded file"
            raise InputError(f"{self.name}: {next(iter(self.refused.values()), cause)}")

    def _add_file(self, path: Path) -> None:
        if fv3.first_tile(path):
            tiles = [self._files.enter_context(tile) for tile in fv3.open_tiles(path)]
            self.notes.append(f"read {printable(path.name)} with its five sibling tiles")
            for variable in fv3.variables(path, tiles):
                self._add(variable)
            return
        for dataset in open_datasets(path):
            self._files.enter_context(dataset)
            if fv3.is_tile(dataset):
                raise fv3.lone_tile(path.name)
            with reading(path.name):
                self._add_dataset(dataset)

    def _add_dataset(self, dataset: "xr.Dataset") -> None:
        positions = [n for n in dataset if is_named(n, "latitude") or is_named(n, "longitude")]
        for name, array in dataset.set_coords(positions).data_vars.items():
            repeats = len(set(array.dims)) < array.ndim
            if repeats or name in _GEOMETRY or array.dtype.kind not in "iuf" or not array.size:
                continue
            try:
                self._add(Variable.of(array))
            except NotAField:
                continue
            except InputError as error:
                self.refused[printable(name)] = str(error)

    def _add(self, variable: Variable) -> None:
        name, copy = variable.name, 1
        while name in self.variables:
            copy += 1
            name = f"{variable.name}~{copy}"
        if copy > 1:
            self.notes.append(f"another field is also named {variable.name}; here it is {name}")
        self.variables[name] = Variable(name, variable.parts, variable.layout)
        self.notes += [note for note in variable.layout.notes if note not in self.notes]


def open_source(*paths: str | PathLike[str]) -> Source:
    """Opens files, Zarr stores, runs, folders of FV3 tiles or wildcards. No field is read yet."""
    files = dict.fromkeys(file for path in paths for file in _expand(Path(path).expanduser()))
    source = Source(printable(", ".join(Path(path).absolute().name for path in paths)))
    with ExitStack() as on_failure:
        on_failure.push(source)
        for file in files:
            source._add_file(file)
        source._require_fields()
        on_failure.pop_all()
    return source


def files_of(path: Path) -> list[Path]:
    """Every file, or Zarr store, that opening `path` reads fields from."""
    found = _expand(path.expanduser())
    return [
        part for file in found for part in (fv3.siblings(file) if fv3.first_tile(file) else [file])
    ]


def _expand(path: Path) -> list[Path]:
    if (path / _RUN_FIELDS).is_file():
        return [path / _RUN_FIELDS]
    if path.is_dir() and not is_zarr(path):
        tiles = [tile for file in sorted(path.iterdir()) if (tile := fv3.first_tile(file))]
        if not tiles:
            raise InputError(
                f"{path} is a folder, but not a run, a Zarr store or FV3 tiles; name a file in it"
            )
        return tiles
    matches = [path] if path.exists() else [Path(match) for match in sorted(glob.glob(str(path)))]
    if not matches:
        raise InputError(f"{path} does not exist; check the path")
    return [fv3.first_tile(match) or match for match in matches]
