"""Turns the stored trials into the tables of docs/validation.md. A missing trial is left out."""

import math
from pathlib import Path

import accuracy_suite as suite
import references
from accuracy_pictures import draw_all
from speed_common import markdown, publish

from ttsphere.tt_solver.policy import whole_from

PAGE = Path(__file__).parents[1] / "docs" / "validation.md"
LONG_AND_FINE = [suite.FINE, suite.CENTURY, *sorted(suite.EXTENDED, key=lambda t: (t.case, t.n))]
# Second-hand: quoted in theses and test suites, or read from plots. Keyed by case and day.
PUBLISHED = {
    ("cosine-bell", "12"): (
        "l2 0.107 (C40), 0.0223 (C80), 0.0053 (C160): Rossmanith 2006, second order, limited. "
        "0.208 (C32), 0.051 (C64), 0.0117 (C128): Gerris, second order, centred slopes. "
        "0.024 (C40): Ullrich et al. 2010, fourth order"
    ),
    ("williamson2", "5"): (
        "l∞ 3.3e-4 (C48), 8.5e-5 (C96), 2.1e-5 (C192): FV3 with duo-grid halos, in L. Santos's "
        "thesis. 5.9e-6 and 1.5e-6 (C32): Chen and Xiao 2008, and Ullrich et al. 2010, fourth order"
    ),
    ("williamson5", "15"): "l2 1.4e-3 (about C41), 7.2e-4 (about C83): the icosahedral GME",
}


def short(value):
    if value is None:
        return ""
    return "0" if value == 0 else f"{value:.2e}".replace("e-0", "e-").replace("e+00", "")


def rows_of(results, trials):
    for trial in trials:
        for day, row in results.get(trial.name, {}).get("days", {}).items():
            if all(backend in row for backend in trial.backends):
                yield trial, day, row


def trusted(trial, day, row):
    """Whether there is a truth, and one at least three times better than the dense solver."""
    if "l2" not in row["dense"]:
        return False
    if not references.has(trial.case, float(day)):
        return True
    return row["dense"]["l2"] >= 3 * references.height_uncertainty(trial.case, float(day))


def rank(trial, row):
    """The peak, marked if it was high enough for steps to form whole tiles."""
    peak = row["tt"]["rank"]
    return f"{peak} ‡" if peak >= whole_from(trial.n) else str(peak)


def order(coarse, fine):
    return f"{math.log2(coarse / fine):.2f}" if coarse and fine else ""


def ratio_of(trial, day, row):
    if trusted(trial, day, row):
        return row["tt"]["l2"] / row["dense"]["l2"]
    return row["difference"] / row["dense_change"]


def judged(trial, day, row):
    """TT against dense: the ratio that applies, and whether it is within its bound."""
    ratio = ratio_of(trial, day, row)
    if trusted(trial, day, row):
        return f"{ratio:.3f} × error", ratio <= 1.1
    return f"{ratio:.2g} × change", ratio < 0.5


def in_order(results):
    flows = [trial for trial in suite.CASES if not trial.case.startswith("lake")]
    names = list(suite.DAYS)[::-1]
    return sorted(
        rows_of(results, flows), key=lambda r: (names.index(r[0].case), float(r[1]), r[0].n)
    )


def errors(rows):
    table = [
        ["Case", "Day", "N", "l1", "l2", "l∞", "Order", "TT l2", "TT − dense", "Judged", "Rank"]
    ]
    before = {}
    for trial, day, row in rows:
        dense, (ratio, met) = row["dense"], judged(trial, day, row)
        mark = "" if trusted(trial, day, row) or "l2" not in dense else " †"
        table.append(
            [trial.case, day, str(trial.n), short(dense.get("l1")), short(dense.get("l2")) + mark]
            + [
                short(dense.get("linf")),
                order(before.get((trial.case, day, trial.n // 2)), dense.get("l2")),
            ]
            + [short(row["tt"].get("l2")), short(row["difference"])]
            + [ratio if met else f"**{ratio}**", rank(trial, row)]
        )
        before[trial.case, day, trial.n] = dense.get("l2")
    return markdown(table)


def invariants(rows):
    table = [["Case", "Day", "N", "Mass", "Energy", "Potential enstrophy", "Seconds"]]
    for trial, day, row in rows:
        if float(day) == trial.days[-1]:
            pair = row["dense"], row["tt"]
            drifts = [
                " / ".join(short(one[name]) for one in pair) if name in pair[0] else ""
                for name in ("mass", "energy", "potential_enstrophy")
            ]
            seconds = " / ".join(f"{one['seconds']:.1f}" for one in pair)
            table.append([trial.case, day, str(trial.n), *drifts, seconds])
    return markdown(table)


def published(results):
    table = [["Case", "Day", "Ours, dense", "Published"]]
    for (case, day), theirs in PUBLISHED.items():
        norm, label = ("linf", "l∞") if theirs.startswith("l∞") else ("l2", "l2")
        found = rows_of(results, [*suite.CASES[::-1], *suite.EXTENDED[::-1]])
        ours = [
            f"{short(r['dense'][norm])} (C{t.n})" for t, d, r in found if (t.case, d) == (case, day)
        ]
        table.append([case, day, f"{label} {', '.join(ours)}" if ours else "Not yet run", theirs])
    return markdown(table)


def tolerances(results):
    table = [["`--tol`", "TT − dense", "TT l2", "Dense l2", "Rank"]]
    for trial, _, row in rows_of(results, suite.TOLERANCES):
        figures = trial.options["tol"], row["difference"], row["tt"]["l2"], row["dense"]["l2"]
        table.append([*map(short, figures), str(row["tt"]["rank"])])
    return markdown(table)


def lakes(results):
    table = [["Case", "N", "Dense, m/s", "TT, m/s", "Tolerance"]]
    for trial, _, row in rows_of(
        results, [t for t in suite.CASES[::-1] if t.case.startswith("lake")]
    ):
        winds = row["dense"]["fastest_wind"], row["tt"]["fastest_wind"]
        table.append([trial.case, str(trial.n), *map(short, (*winds, results[trial.name]["tol"]))])
    return markdown(table)


def limiters(results):
    table = [["Case", "Limiter", "l2", "Dense below / above", "TT below / above", "Rank"]]
    for trial, day, row in rows_of(results, suite.LIMITED):
        if day != "12":
            continue
        beyond = [f"{short(row[b]['below'])} / {short(row[b]['above'])}" for b in trial.backends]
        named = trial.case, trial.options.get("limiter", "none"), short(row["dense"]["l2"])
        table.append([*named, *beyond, rank(trial, row)])
    return markdown(table)


def schemes(results):
    found = {
        (t.case, t.n, t.options["reconstruction"]): r for t, _, r in rows_of(results, suite.SCHEMES)
    }
    table = [["Dense l2 (TT over dense)", *suite.RECONSTRUCTIONS]]
    for case, n in suite.SCHEME_CASES + suite.ORDER_CASES:
        rows = [found.get((case, n, name)) for name in suite.RECONSTRUCTIONS]
        if all(rows):
            cells = [
                f"{short(r['dense']['l2'])} ({r['tt']['l2'] / r['dense']['l2']:.2f})" for r in rows
            ]
            table.append([f"{case}, C{n}", *cells])
            halves = [found.get((case, n // 2, name)) for name in suite.RECONSTRUCTIONS]
            if all(halves):
                pairs = zip(halves, rows, strict=True)
                table.append(
                    [
                        f"{case}, order",
                        *(order(a["dense"]["l2"], b["dense"]["l2"]) for a, b in pairs),
                    ]
                )
    return markdown(table)


def jet(results):
    table = [["N", "Dense l2, day 4", "Order", "TT l2"]]
    before = None
    for trial, day, row in rows_of(results, [*suite.CASES[::-1], suite.FINE_JET]):
        if (trial.case, day) == ("galewsky", "4"):
            error, ours = row["dense"]["l2"], short(row.get("tt", {}).get("l2"))
            table.append([str(trial.n), short(error), order(before, error), ours])
            before = error
    return markdown(table)


def status(results):
    lines = []
    for label, trials in (("The suite", suite.SUITE), ("The long runs", suite.LONG)):
        done = [results[trial.name] for trial in trials if trial.name in results]
        machines = " and ".join(sorted({one["machine"] for one in done}))
        minutes = sum(one["cpu_seconds"] for one in done) / 60
        lines.append(
            f"- {label}: {len(done)} of {len(trials)} trials have run, in {minutes:.0f} minutes of "
            f"one core's time, on {machines}."
        )
        if missing := [f"`{trial.name}`" for trial in trials if trial.name not in results]:
            lines.append(f"  **Not yet run:** {', '.join(missing)}.")
    rows = [*in_order(results), *rows_of(results, LONG_AND_FINE)]
    ratios = [(trusted(*row), ratio_of(*row)) for row in rows]
    worst = [max((r for kind, r in ratios if kind == truth), default=0) for truth in (True, False)]
    lines.append(
        f"- With the default tolerance, TT's error is at most {worst[0]:.3f} times dense's. Where "
        f"there is no truth, TT less dense is at most {worst[1]:.2g} of dense's own change with N."
    )
    failed = {name: one["failure"] for name, one in results.items() if "failure" in one}
    return "\n".join(lines + [f"- `{name}` failed: {why}." for name, why in failed.items()])


def write_report(results):
    long = list(rows_of(results, LONG_AND_FINE))
    for name, block in {
        "status": status(results),
        "errors": errors(in_order(results)),
        "published": published(results),
        "invariants": invariants(in_order(results) + long),
        "tolerances": tolerances(results),
        "long": errors(long),
        "jet": jet(results),
        "lakes": lakes(results),
        "limiters": limiters(results),
        "schemes": schemes(results),
    }.items():
        publish(name, block, page=PAGE)
    draw_all(results, PAGE.with_name("images"))
