"""Ways to a cheaper TT run, and float32: the last tables of docs/performance.md.

    python validation/shortcuts.py samples|precision|whole-tt|whole-dense|lockstep ...

With no argument it only rewrites the tables. `lockstep` is a timing, and needs a quiet machine.
"""

import sys
import tempfile

from accuracy_report import rows_of, short
from production_common import finish
from speed_common import RESULTS, load, markdown, publish, store
from trial_runner import run_missing
from trials import Trial

TRIALS, LONG_STEPS = RESULTS / "shortcuts.json", RESULTS / "long_steps.json"
SAMPLES = [
    Trial(case, 96, (day,), oversampling=ratio)
    for case, day in [("williamson5", 5), ("williamson6", 3), ("lauter", 2), ("cosine-bell", 12)]
    for ratio in (2.0, 1.5, 1.25)
]
PRECISION = [
    Trial("williamson6", 96, (1,), {"precision": "float32", "tol": tol})
    for tol in (1e-4, 1e-5, 1e-6, 1e-7)
]
FLOW, DEGREE = "--case lauter --n 2048 --no-fields", "--degree 19"
COMMANDS = {
    "lockstep": f"compare {FLOW} {DEGREE} --steps 4",
    "whole-tt": f"run {FLOW} {DEGREE} --days 0.5",
    "whole-dense": f"run {FLOW} --backend dense --days 0.5",
}


def samples(results):
    table = [["Case", "Lines a mode", "TT − dense", "Rank", "Condition number", "Seconds"]]
    for trial in SAMPLES:
        found = results.get(trial.name, {})
        if "failure" in found:
            table.append([trial.case, f"{trial.oversampling:g}", "blew up", "", "", ""])
        for _, _, row in rows_of(results, [trial]):
            cells = short(row["difference"]), str(row["tt"]["rank"]), short(found["condition"])
            table.append(
                [trial.case, f"{trial.oversampling:g}", *cells, f"{row['tt']['seconds']:.1f}"]
            )
    return markdown(table)


def precision(results):
    table = [["`--tol`", "Rank", "TT l2", "Dense l2", "TT − dense", "TT's mass drift"]]
    for trial, _, row in rows_of(results, PRECISION):
        figures = row["tt"]["l2"], row["dense"]["l2"], row["difference"], row["tt"]["mass"]
        table.append([short(trial.options["tol"]), str(row["tt"]["rank"]), *map(short, figures)])
    return markdown(table)


def long_steps(results):
    table = [["Run", "Model time", "Rank", "Height l2", "Wall seconds a model hour"]]
    pair = results.get("lockstep", {})
    runs = {
        "`compare`: TT": pair.get("tt"),
        "`compare`: dense": pair.get("dense"),
        "`run`: TT": results.get("whole-tt"),
        "`run`: dense": results.get("whole-dense"),
    }
    for label, run in runs.items():
        if run:
            cost = f"{run['seconds_per_step'] / run['dt'] * 3600:.1f}" if "compare" in label else ""
            length = f"{run['days'] * 1440:.0f} min"
            table.append(
                [label, length, str(run["max_rank"] or ""), short(run["errors"]["l2"]), cost]
            )
    return markdown(table)


if __name__ == "__main__":
    for part in sys.argv[1:]:
        if part in COMMANDS:
            with tempfile.TemporaryDirectory() as folder:
                summary = finish(COMMANDS[part], "--out", folder).summary
            del summary["out"]
            store(LONG_STEPS, part, summary)
        else:
            run_missing({"samples": SAMPLES, "precision": PRECISION}[part], TRIALS)
    publish("samples", samples(load(TRIALS)))
    publish("precision", precision(load(TRIALS)))
    publish("long-steps", long_steps(load(LONG_STEPS)))
