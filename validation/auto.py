"""Stepping time of --backend auto against both solvers, for docs/performance.md.

    taskset -c 0 python validation/auto.py [CASE N ORDER]

It is the processor's time, without compiling. Runs that results/auto.json has are not repeated.
"""

import sys
import time

from speed_common import RESULTS, load, markdown, publish, store

import ttsphere
from ttsphere.simulation.plan import make_plan

FILE, STEPS = RESULTS / "auto.json", 96
RUNS = [(case, 384, 2) for case in ("cosine-bell", "williamson2", "williamson5")]
RUNS += [("williamson6", 384, 5), ("galewsky", 384, 5), ("williamson6", 96, 5)]


def measure(case, n, order, backend):
    options = {"case": case, "n": n, "order": order, "backend": backend, "no_fields": True}
    solver = make_plan("run", ttsphere.load_config(options)).solver()
    start, compiling = solver.start(), 0.0
    for part in [solver] if backend != "auto" else [solver.tt, solver.dense]:

        def timed_call(name, *arguments, part=part, call=part._call):
            """A program's first call compiles it, so it is made twice and counted once."""
            nonlocal compiling
            if name not in part.programs:
                began = time.process_time()
                call(name, *arguments)
                compiling += time.process_time() - began
            return call(name, *arguments)

        part._call = timed_call
    began = time.process_time()
    end = solver.advance(start, STEPS * max(384 // n, 1))
    seconds = time.process_time() - began - compiling
    return {"seconds": seconds, "ranks": getattr(solver.snapshot(end), "ranks", None)}


def report():
    rows = [
        ["Case", "Grid", "Order", "Dense", "TT", "Auto", "Auto over the better", "Auto's ranks"]
    ]
    for key, run in load(FILE).items():
        case, n, order = key.split()
        dense, tt, auto = (run[backend]["seconds"] for backend in ("dense", "tt", "auto"))
        ranks = ", ".join(str(rank or "dense") for rank in run["auto"]["ranks"] or [None])
        times = (f"{seconds:.3g} s" for seconds in (dense, tt, auto))
        rows.append([case, f"C{n}", order, *times, f"{auto / min(dense, tt):.2f}", ranks])
    publish("auto", markdown(rows))


if __name__ == "__main__":
    ttsphere.setup()
    given = sys.argv[1:]
    for case, n, order in [(given[0], *map(int, given[1:]))] if given else RUNS:
        if given or f"{case} {n} {order}" not in load(FILE):
            run = {backend: measure(case, n, order, backend) for backend in ("dense", "tt", "auto")}
            store(FILE, f"{case} {n} {order}", run)
            print(case, n, order, run, flush=True)
    report()
