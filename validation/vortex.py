"""The table of docs/vortex.md: whole commands, one after another, on a quiet machine.

    python validation/vortex.py            # whatever results/vortex.json lacks
    python validation/vortex.py 512 2048   # these sizes afresh

Every command starts with an empty compilation cache. All of them take about half an hour.
"""

import os
import sys
import tempfile

from production_common import finish
from speed_common import PAGE, RESULTS, load, markdown, publish, store

FILE = RESULTS / "vortex.json"
# The explicit tolerance is this over N, since the vortex fills ever less of a tile.
TOLERANCE = 3e-4
SOLVERS = {"dense": "Dense", "tt": "TT, all defaults", "tol": f"TT, `--tol` {TOLERANCE:g}/N"}
RUNS = {512: SOLVERS, 1024: ["dense", "tt"], 2048: SOLVERS}
RUNS |= {4096: ["tt", "tol"], 8192: ["tt", "tol"]}
# The largest grid on which dense is run. Beyond it, its time is taken to grow as N².
LARGEST_DENSE = 2048
# A shared host slows some runs by a third, so each is made this often, in turn with the others.
ROUNDS = 3


def measure(n, solver):
    options = f"--tol {TOLERANCE / n}" if solver == "tol" else f"--backend {solver}"
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        run = finish(f"run --case vortex --n {n} --no-fields {options} --out", f"{folder}/run")
    kept = "ranks", "needed_ranks", "compile_seconds", "errors"
    return {name: run.summary[name] for name in kept} | {
        "stepping": run.summary["seconds_per_step"] * run.summary["steps"],
        "whole": run.seconds,
        "megabytes": run.peak_megabytes,
    }


def median(runs):
    """The run whose whole command took the middle time, with the range of all their times."""
    ordered = sorted(runs, key=lambda run: run["whole"])
    return ordered[len(runs) // 2] | {"range": [ordered[0]["whole"], ordered[-1]["whole"]]}


def report():
    results = load(FILE)
    header = "Grid", "Solver", "Stepping", "Whole command", "Its range", "Compiling", "Memory"
    rows = [[*header, "Peak error", "Ranks at the end"]]
    for n, solvers in RUNS.items():
        dense = results.get(f"{min(n, LARGEST_DENSE)} dense")
        growth, mark = ((n / LARGEST_DENSE) ** 2, "*") if n > LARGEST_DENSE else (1, "")
        for solver in (one for one in solvers if f"{n} {one}" in results):
            run = results[f"{n} {solver}"]
            times = []
            for name in ("stepping", "whole"):
                times.append(f"{run[name]:.0f} s")
                if dense and run is not dense:
                    ratio = float(f"{growth * dense[name] / run[name]:.2g}")
                    times[-1] += f" ({ratio:g}×{mark})"
            times.append("{:.0f} to {:.0f} s".format(*run["range"]))
            sizes = f"{run['compile_seconds']:.0f} s", f"{run['megabytes'] / 1000:.2g} GB"
            ranks = ", ".join(map(str, run["ranks"] or []))
            rows.append(
                [f"C{n}", SOLVERS[solver], *times, *sizes, f"{run['errors']['peak']:.2e}", ranks]
            )
    publish("vortex", markdown(rows), page=PAGE.with_name("vortex.md"))


if __name__ == "__main__":
    again = [int(word) for word in sys.argv[1:]]
    found = {
        (n, solver): []
        for n, solvers in RUNS.items()
        for solver in solvers
        if (n in again if again else f"{n} {solver}" not in load(FILE))
    }
    for _ in range(ROUNDS):
        for (n, solver), runs in found.items():
            runs.append(measure(n, solver))
            if len(runs) == ROUNDS:  # a stored row counts as done
                store(FILE, f"{n} {solver}", median(runs))
            print(n, solver, runs[-1], flush=True)
    report()
