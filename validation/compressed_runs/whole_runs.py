"""Whole runs with all defaults against dense, for the table of docs/blocks.md.

    python -m validation.compressed_runs.whole_runs WINDS.nc [NAME ...]

WINDS.nc is an analysis with winds at 200 hPa. Each run is a process of its own, with an empty
compilation cache, and its time is that of the whole process. Use a quiet machine. Dense runs with
no limiter, which is its fastest way; on a fine grid it takes a few steps, and is extrapolated.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray as xr

import ttsphere
from validation.speed_common import PAGE, RESULTS, load, markdown, publish, store

FILE = RESULTS / "whole_runs.json"
ICELAND, LUZON, CHILE = (
    (*place, 20, 1e-9) for place in [(-19.6, 63.6), (120.4, 15.1), (-72.6, -41.3)]
)
PLUME = {"winds": "steady", "level": 200, "n": 2048, "days": 3}
VORTEX = {"case": "vortex", "vortex_radius": 40, "n": 2048, "days": 1}
RUNS = {
    "Plume from Iceland": PLUME | {"emit": [ICELAND]},
    "Plume from Iceland, finer": PLUME | {"emit": [ICELAND], "n": 4096},
    "Plume from Luzon": PLUME | {"emit": [LUZON]},
    "Plume from Chile": PLUME | {"emit": [CHILE]},
    "All three plumes": PLUME | {"emit": [ICELAND, LUZON, CHILE]},
    "Iceland, in changing winds": PLUME | {"emit": [ICELAND], "winds": "changing"},
    "Vortex of 40 km": VORTEX,
    "Vortex of 40 km, finer": VORTEX | {"n": 4096},
    "Three vortices in a jet": {"problem": "three vortices", "n": 1024, "days": 1},
    "Williamson 5": {"case": "williamson5", "n": 256, "days": 2},
    "Galewsky's jet": {"case": "galewsky", "n": 256, "days": 2},
    "Slotted cylinders": {"case": "deformation-cylinders", "n": 256, "days": 6},
}
# On a finer grid than this, dense takes only so many steps.
WHOLLY_DENSE, DENSE_STEPS = 512, 64
# On a finer grid than this it hardly fits in memory, and is scaled from the same run on this one.
LARGEST_DENSE = 2048
# The changing winds are the analysis's, moved east by this many degrees every six hours.
DRIFT = 3

EARTH = ttsphere.Planet()
CENTRES = [(0, 20), (100, -25), (200, 55)]  # degrees, on three faces
DEPTH, JET, PEAK_WIND = 1000.0, 10.0, 30.0
CORE = 4 * np.pi / 2048  # radians: four cells of C1024


def unit(lon, lat):
    lon, lat = np.broadcast_arrays(np.radians(lon), np.radians(lat))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def three_vortices():
    """Gaussian cyclones in gradient balance on their own planes, added to a balanced jet."""

    def each(lon, lat):
        for centre in (unit(*place) for place in CENTRES):
            squared = np.sum((unit(lon, lat) - centre) ** 2, axis=-1) / CORE**2
            yield centre, PEAK_WIND * np.exp(-np.minimum((squared - 1) / 2, 99))

    def height(lon, lat):
        jet = (EARTH.radius * EARTH.rotation + JET / 2) * JET * np.sin(np.radians(lat)) ** 2
        turning = 2 * EARTH.rotation * EARTH.radius * CORE
        dips = sum(w * (w / 2 + turning * abs(centre[2])) for centre, w in each(lon, lat))
        return DEPTH - (jet + dips) / EARTH.gravity

    def along(direction, lon, lat):
        return sum(
            np.sign(centre[2]) * w / CORE * np.sum(np.cross(centre, unit(lon, lat)) * direction, -1)
            for centre, w in each(lon, lat)
        )

    return ttsphere.cases.from_functions(
        height=height,
        u=lambda lon, lat: JET * np.cos(np.radians(lat)) + along(unit(lon + 90, 0), lon, lat),
        v=lambda lon, lat: along(unit(lon, lat + 90), lon, lat),
    )


def changing(winds: Path, path: Path) -> Path:
    steady = xr.load_dataset(winds)[["u200", "v200"]].reset_coords(drop=True)
    shift = round(DRIFT * steady.sizes["longitude"] / 360)
    times = xr.DataArray(xr.date_range("2010-03-05", periods=13, freq="6h"), dims="time")
    xr.concat([steady.roll(longitude=k * shift) for k in range(len(times))], times).to_netcdf(path)
    return path


def measured(options: dict, folder: str) -> dict:
    """The summary of a run in a new process, with that process's time and memory."""
    options = options | {"no_fields": True, "out": tempfile.mkdtemp(dir=folder) + "/run"}
    command = [sys.executable, "-m", __spec__.name, "--run", json.dumps(options, default=str)]
    began, cache = time.perf_counter(), {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder)}
    _, status, usage = os.wait4(subprocess.Popen(command, env=os.environ | cache).pid, 0)
    if status:
        sys.exit(f"the run of {options} failed")
    costs = {"seconds": time.perf_counter() - began, "gigabytes": usage.ru_maxrss * 1024 / 1e9}
    print("processor seconds:", round(usage.ru_utime + usage.ru_stime))
    return json.loads(Path(options["out"], "summary.json").read_bytes()) | costs


def compared(options: dict, winds: Path, coarser: dict | None) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        if kind := options.get("winds"):
            path = winds if kind == "steady" else changing(winds, Path(folder, "w.nc"))
            options = options | {"winds": path}
        ours = measured(options | {"cores": options["n"] > WHOLLY_DENSE}, folder)
        kept = "n", "days", "steps", "seconds", "compile_seconds", "gigabytes", "dense_share"
        row = {name: ours[name] for name in (*kept, "errors")}
        if options["n"] > LARGEST_DENSE:
            cells, theirs = (ours["n"] / coarser["n"]) ** 2, coarser["dense"]
            seconds = theirs["seconds"] * cells * ours["steps"] / coarser["steps"]
            return row | {
                "dense": theirs | {"seconds": seconds, "gigabytes": cells * theirs["gigabytes"]}
            }
        options = options | {"backend": "dense", "limiter": "none"}
        if options["n"] > WHOLLY_DENSE:
            options |= {"days": None, "steps": DENSE_STEPS, "dt": ours["dt"]}
        dense = measured(options, folder)
    rest = (ours["steps"] - dense["steps"]) * dense["seconds_per_step"]
    theirs = {"seconds": dense["seconds"] + rest, "gigabytes": dense["gigabytes"]}
    return row | {"dense": theirs | {"is_extrapolated": rest > 0}}


def table(results: dict) -> str:
    header = (
        "Run",
        "Grid",
        "Days",
        "Time",
        "Dense's",
        "Gain",
        "Memory",
        "Dense's",
        "Dense at the end",
    )
    rows = [list(header)]
    for name, run in ((name, results[name]) for name in RUNS if name in results):
        dense, mark = run["dense"], "*" * run["dense"]["is_extrapolated"]
        gain = float(f"{dense['seconds'] / run['seconds']:.2g}")
        times = f"{run['seconds']:.0f} s", f"{dense['seconds']:,.0f} s{mark}", f"{gain:g}×{mark}"
        memory = [f"{one['gigabytes']:.1f} GB" for one in (run, dense)]
        memory[1] += "*" * (run["n"] > LARGEST_DENSE)
        share = "{:g}%".format(float(f"{100 * run['dense_share']:.2g}"))
        rows.append([name, f"C{run['n']}", f"{run['days']:g}", *times, *memory, share])
    return markdown(rows)


if __name__ == "__main__":
    if sys.argv[1] == "--run":
        asked = json.loads(sys.argv[2])
        ttsphere.setup()
        ttsphere.run(
            **asked | {"problem": asked.get("problem") and three_vortices()}, progress=False
        )
    else:
        for name in sys.argv[2:] or RUNS:
            coarser = load(FILE).get(name.removesuffix(", finer"))
            store(FILE, name, row := compared(RUNS[name], Path(sys.argv[1]), coarser))
            print(name, row, flush=True)
        publish("whole runs", table(load(FILE)), page=PAGE.with_name("blocks.md"))
