"""Do blocks pay on the tropical cyclone at C384? For the tables at the end of docs/moisture.md.

    python -m validation.atmosphere.cyclone_blocks [NAME ...]

Each NAME, of default, float64 and float32, is run and stored; give one at a time, so that its
memory is its own. Times are the processor's, with the start and the compilation. Dense in float64
takes a few steps, needs 11 GB, and is extrapolated. The storm is compared after 12 hours, and the
default then goes on until it turns dense, or for two days.
"""

import resource
import sys
import time

import numpy as np

import ttsphere
from validation.speed_common import PAGE, RESULTS, load, markdown, publish, store

FILE, N, FEW_STEPS = RESULTS / "cyclone_blocks.json", 384, 6
HOURS, MOST_HOURS = 12, 48
RUNS = {
    "default": {},
    "float64": {"backend": "dense"},
    "float32": {"backend": "dense", "precision": "float32"},
}


def storm(fields) -> dict:
    return {
        "lowest": float(fields.surface_pressure.min()),
        "background": float(fields.surface_pressure.median()),
        "rain": float((fields.precipitation.astype(float) * fields.area).sum()),
    }


def measure(name: str) -> None:
    began = time.process_time()
    model = ttsphere.Model(case="tropical-cyclone", n=N, **RUNS[name])
    state, found = model.start(), {"dt": model.dt, "steps": [], "seconds": [], "shares": []}
    hours = range(1, 1 + (MOST_HOURS if name == "default" else HOURS))
    stops = [round(3600 * hour / model.dt) for hour in hours]
    for hour, stop in enumerate((1, FEW_STEPS) if name == "float64" else stops, 1):
        state = model.advance(state, stop - state.step)
        paused = time.process_time()
        found["steps"].append(stop)
        found["seconds"].append(round(paused - began, 1))
        if name == "default":
            found["shares"].append(model.report(state)["dense_share"])
        if hour <= HOURS:
            found["gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        if hour == HOURS:
            found |= storm(model.dataset(state))
        began += time.process_time() - paused
        print(hour, found["seconds"][-1], found["shares"][-1:], flush=True)
        store(FILE, name, found)
        if 1 in found["shares"]:
            break


def tables(runs: dict) -> tuple[str, str]:
    ours, double, single = (runs[name] for name in RUNS)
    dense = np.polyval(np.polyfit(double["steps"], double["seconds"], 1), ours["steps"])
    lately = np.diff(dense, prepend=0) / np.diff(ours["seconds"], prepend=0)
    by_hour = [["Hour", "Cells that are dense", "Gain in that hour", "Gain so far"]]
    last = len(ours["steps"])
    for hour in sorted({1, *range(3, last, 3), last - 1, last}):
        gains = lately[hour - 1], dense[hour - 1] / ours["seconds"][hour - 1]
        by_hour.append(
            [str(hour), f"{ours['shares'][hour - 1]:.1%}", *(f"{one:.1f}×*" for one in gains)]
        )
    whole = [["Run", "Time", "Memory", "The storm's depth", "Rain"]]
    for label, run, seconds in [
        ("The default, on blocks", ours, f"{ours['seconds'][HOURS - 1]:,.0f} s"),
        ("Dense", double, f"{dense[HOURS - 1]:,.0f} s*"),
        ("Dense, in float32", single, f"{single['seconds'][-1]:,.0f} s"),
    ]:
        own = ["", ""]
        if "rain" in run:
            own = [f"{run['background'] - run['lowest']:.1f} Pa", f"{run['rain']:.4g} kg"]
        whole.append([label, seconds, f"{run['gigabytes']:.1f} GB", *own])
    return markdown(whole), markdown(by_hour)


if __name__ == "__main__":
    ttsphere.setup()
    for name in sys.argv[1:]:
        measure(name)
    if set(RUNS) <= set(runs := load(FILE)):
        publish("blocks", *tables(runs), page=PAGE.with_name("moisture.md"))
