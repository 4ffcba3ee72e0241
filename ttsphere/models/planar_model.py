"""A case on the plane, as the time loop sees it."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jax.sharding import Mesh

from ttsphere.cases.common import DAY
from ttsphere.config.options import Config, flag, suggestion
from ttsphere.errors import InputError
from ttsphere.files import replacing
from ttsphere.models.model import Measurement
from ttsphere.models.sphere_model import ErrorNorms, expected_rank
from ttsphere.output.layout import Band, Layout, Variable
from ttsphere.planar import compressed, dense, setup
from ttsphere.planar.cases import CASES, GRAVITY
from ttsphere.planar.compiled import tt_solver
from ttsphere.planar.scheme import ORDERS, VARIABLES
from ttsphere.scheme.solver import Solver
from ttsphere.sphere.bands import row_bands
from ttsphere.tt import storage

# Every other option must be left at its default. An option that is new is therefore refused.
_OPTIONS = {
    *("case", "n", "days", "steps", "dt", "reconstruction", "flux", "backend", "kernels"),
    *("tol", "max_rank", "rank", "device_type", "devices", "out", "overwrite"),
    *("output_every", "checkpoint_every", "no_fields", "zarr", "cores"),
}
# Without fields.nc, a wider domain is measured where this many rows and columns meet.
_MOST_LINES = 1280
_FIELDS = {
    "elevation": {"units": "m", "long_name": "height of the surface above its mean"},
    "u": {"units": "m s-1", "long_name": "velocity along x"},
    "v": {"units": "m s-1", "long_name": "velocity along y"},
}


def with_planar_defaults(config: Config) -> Config:
    """The configuration that a planar case really runs, or an InputError if it cannot."""
    if config.case not in CASES:
        advice = suggestion(config.case or "", CASES, f"use {', '.join(CASES)}")
        raise InputError(f"there is no case {config.case!r}; {advice}")
    plain = Config()
    for name in sorted(Config.model_fields.keys() - _OPTIONS):
        if getattr(config, name) != getattr(plain, name):
            raise InputError(f"{flag(name)} does not apply to the planar cases; drop it")
    if (config.devices or 1) > 1 or config.backend not in ("tt", "dense"):
        raise InputError("a planar case runs on one device, with --backend tt or dense")
    own = {"reconstruction": "upwind5", "flux": "rusanov"}
    config = config.changed(**{k: v for k, v in own.items() if k not in config.model_fields_set})
    if config.flux != "rusanov" or config.reconstruction not in ORDERS:
        raise InputError(
            f"the planar cases take --flux rusanov, and --reconstruction {', '.join(ORDERS)}"
        )
    return config


class PlanarModel:
    def __init__(self, config: Config) -> None:
        self.config = config = with_planar_defaults(config)
        self.name, self.n = str(config.case), config.n
        self.case = CASES[self.name]
        self.default_days = self.case.seconds / DAY
        self.dense_values = VARIABLES * self.n**2
        self.setup = setup.Setup(self.case, self.n, config.reconstruction, self.stable_step())
        self.layout = Layout(
            {"y": self.n, "x": self.n},
            {axis: Variable((axis,), {"units": "m", "axis": axis.upper()}) for axis in "xy"},
            {name: Variable(("y", "x"), about) for name, about in _FIELDS.items()},
            lambda: iter([Band((0,), dict.fromkeys("xy", self._centres()))]),
        )
        self.notes: list[str] = []
        self._count = self.n
        if config.no_fields and not config.zarr and self.n > _MOST_LINES:
            self._count = _MOST_LINES
            self.notes.append(
                "with --no-fields at this size, errors, difference and energy come from "
                f"{_MOST_LINES} x {_MOST_LINES} cells; mass is summed over all"
            )

    def _centres(self) -> np.ndarray:
        return (np.arange(self.n) + 0.5) * self.case.side / self.n

    def stable_step(self) -> float:
        """The paper's step, which keeps the scheme's order in time, where that is stable."""
        stable = setup.stable_step(self.case, self.n)
        if self.config.dt is not None:
            return stable
        return min(stable, self.case.paper_step(self.n, ORDERS[self.config.reconstruction]))

    def fingerprint(self) -> list[float]:
        return [self.case.side, self.case.depth, *self.case.scales.tolist()]

    def default_tolerance(self, dt: float, mesh: Mesh) -> float:
        return setup.default_tolerance(self.n, self.config.reconstruction)

    def memory_needed(self, backend: str) -> int:
        if backend == "dense":
            return dense.memory_needed(self.n)
        return compressed.memory_needed(self.n, expected_rank(self.config, self.n))

    def solver(self, backend: str, config: Config, mesh: Mesh) -> Solver:
        assert config.dt is not None
        tuned = config.kernels == "tuned" and mesh.devices.flat[0].platform == "cpu"
        chosen = setup.Setup(self.case, self.n, self.config.reconstruction, config.dt, tuned=tuned)
        if backend == "dense":
            return dense.DenseSolver(chosen)
        # A fixed rank keeps whatever fits, down to round-off.
        tol = 0.0 if config.rank else float(config.tol)
        return tt_solver(chosen, tol, config.rank or config.max_rank)

    def _bands(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`count` evenly spread x, with each band of as many y."""
        lines = (2 * np.arange(count) + 1) * self.n // (2 * count)
        return ((lines, lines[band]) for band in row_bands(count, count))

    def measure(
        self, snapshot: Any, seconds: float, write: Callable[[Band], None] | None, errors: bool
    ) -> Measurement:
        count = self.n if write else self._count
        case, area = self.case, self.case.side**2 / count**2
        exact, exact_at_start = (
            case.amplitude * self.setup.exact.train(time / case.time_unit)[:, 0]
            for time in (seconds, 0.0)
        )
        energy, squared_error, norms = 0.0, 0.0, ErrorNorms()
        for x, y in self._bands(count):
            elevation, *transports = snapshot.sample(0, x, y)
            depth = case.depth + case.nonlinear * elevation
            u, v = transports / depth
            energy += 0.5 * area * float(np.sum(depth * (u * u + v * v) + GRAVITY * elevation**2))
            if write:
                write(Band((y[0],), {"elevation": elevation.T, "u": u.T, "v": v.T}))
            if errors:
                truth = exact[x, y].to_dense()
                norms.add(elevation, truth, np.ones_like(truth))
                squared_error += float(np.sum((elevation - truth) ** 2))
        diagnostics = {"mass": snapshot.mass, "energy": energy}
        if not case.periodic:
            diagnostics["supplied"] = (
                float((exact - exact_at_start).sum()) * (case.side / self.n) ** 2
            )
        found = norms.result()
        rms = {"rms": math.sqrt(squared_error) / count}
        return Measurement(diagnostics, case.depth * case.side**2, found and found | rms)

    def difference(self, tt: Any, dense: Any) -> float:
        apart = size = 0.0
        for x, y in self._bands(self._count):
            reference = dense.sample(0, x, y)[0]
            apart += np.sum((tt.sample(0, x, y)[0] - reference) ** 2)
            size += np.sum(reference**2)
        return math.sqrt(apart / (size or 1.0))

    def map_layout(self, size: str) -> Layout:
        raise InputError("the plane has no latitudes; drop --latlon")

    def map_bands(self, snapshot: Any, size: str) -> Iterator[Band]:
        raise InputError("the plane has no latitudes; drop --latlon")

    def save_cores(self, snapshot: Any, path: Path, step: int, seconds: float) -> None:
        with replacing(path) as partial, partial.open("wb") as file:
            storage.write(file, snapshot.train)
