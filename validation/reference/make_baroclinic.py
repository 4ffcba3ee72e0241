"""Writes baroclinic-wave.nc: the wave of Jablonowski and Williamson, solved by `dinosaur`.

    python make_baroclinic.py 85 144 baroclinic-wave.nc      truncation, steps a day, file

It has twenty even sigma levels, so that a solver on the same levels converges to it. The only
damping is dinosaur's exponential filter of the highest wavenumbers. The file holds the surface
pressure on a grid of one degree, and the processor time of the stepping.
"""

import sys
import time

import jax
import numpy as np
import xarray as xr
from dinosaur import (
    coordinate_systems,
    primitive_equations,
    primitive_equations_states,
    scales,
    sigma_coordinates,
    spherical_harmonic,
    time_integration,
)
from scipy.interpolate import RectBivariateSpline

LEVELS, DAYS = 20, [1, 3, 5, 7, 9]
LON, LAT = np.arange(0.5, 360), np.arange(-89.5, 90)
TRANSFORMS = (spherical_harmonic.RealSphericalHarmonics, spherical_harmonic.FastSphericalHarmonics)
units = scales.units


def on_degrees(grid, field):
    """By quintic splines, continued round the globe and over the poles."""
    columns, rows = grid.longitude_nodes, grid.latitude_nodes
    x, y = (
        np.degrees(grid.nodal_axes[0][:columns]),
        np.degrees(np.arcsin(grid.nodal_axes[1][:rows])),
    )
    field = field[:columns, :rows]
    over = np.roll(field, columns // 2, 0)
    field = np.hstack([over[:, 5::-1], field, over[:, :-7:-1]])
    x, y = np.r_[x[-6:] - 360, x, x[:6] + 360], np.r_[-180 - y[5::-1], y, 180 - y[:-7:-1]]
    spline = RectBivariateSpline(x, y, np.vstack([field[-6:], field, field[:6]]), kx=5, ky=5)
    return spline(LON, LAT).T


class Wave:
    def __init__(self, truncation, steps_a_day, transform):
        self.grid = getattr(spherical_harmonic.Grid, f"T{truncation}")(
            spherical_harmonics_impl=transform
        )
        levels = sigma_coordinates.SigmaCoordinates.equidistant(LEVELS)
        system = coordinate_systems.CoordinateSystem(self.grid, levels)
        self.specs = specs = primitive_equations.PrimitiveEquationsSpecs.from_si(
            gravity_acceleration_si=9.80616 * units.m / units.s**2
        )
        steady, extras = primitive_equations_states.steady_state_jw(system, specs)
        self.start = steady() + primitive_equations_states.baroclinic_perturbation_jw(system, specs)
        ground = primitive_equations.truncated_modal_orography(extras["orography"], system)
        equations = primitive_equations.PrimitiveEquations(
            extras["ref_temperatures"], ground, system, specs
        )
        dt = specs.nondimensionalize(86400 / steps_a_day * units.s)
        step = time_integration.step_with_filters(
            time_integration.imex_rk_sil3(equations, dt),
            [time_integration.exponential_step_filter(self.grid, dt)],
        )
        self.steps = jax.jit(
            lambda state, count: jax.lax.fori_loop(0, count, lambda _, s: step(s), state)
        )
        self.timed(self.start, 1)  # compiles

    def timed(self, state, steps):
        began = time.process_time()
        return jax.block_until_ready(self.steps(state, steps)), time.process_time() - began

    def pressure(self, state):
        ratio = np.exp(np.asarray(self.grid.to_nodal(state.log_surface_pressure)[0]))
        return on_degrees(self.grid, self.specs.dimensionalize(ratio, units.Pa).m)


def solve(truncation, steps_a_day):
    """With the faster of dinosaur's two transforms."""
    waves = [Wave(truncation, steps_a_day, transform) for transform in TRANSFORMS]
    wave = min(waves, key=lambda one: one.timed(one.start, 3)[1])
    state, seconds, pressures = wave.start, 0.0, []
    for day in range(1, DAYS[-1] + 1):
        state, taken = wave.timed(state, steps_a_day)
        seconds += taken
        pressures += [wave.pressure(state)] if day in DAYS else []
    source = f"dinosaur, T{truncation}, {LEVELS} even sigma levels, {steps_a_day} steps a day"
    return xr.Dataset(
        {"surface_pressure": (("day", "lat", "lon"), np.float32(pressures), {"units": "Pa"})},
        {"day": DAYS, "lat": LAT, "lon": LON},
        {"source": source, "stepping_seconds": seconds},
    )


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    result = solve(int(sys.argv[1]), int(sys.argv[2]))
    result.to_netcdf(sys.argv[3], encoding={"surface_pressure": {"zlib": True}})
    print(f"{result.source}: {result.stepping_seconds:.1f} s")
