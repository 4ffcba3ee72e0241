"""Puts the figures of atmosphere_runs.py into docs/atmosphere.md.

python validation/atmosphere_report.py
"""

from atmosphere_runs import HERE, REFERENCE, STORED
from speed_common import load, markdown, publish

PAGE = HERE.parent / "docs" / "atmosphere.md"


def by_prefix(results, prefix):
    """In order of size."""
    names = [name for name in results if name.startswith(prefix)]
    names.sort(key=lambda name: [int(part) for part in name.split("-") if part.isdecimal()])
    return {name: results[name] for name in names}


def wave_table(results):
    finer = results["finer"]
    header = "Solver", "Steps a day", "From T85, Pa", f"From T{finer['truncation']}, Pa"
    rows = [[*header, "Lowest, hPa", "Stepping, s"]]

    def add(label, name, steps, last):
        errors = f"{last['error']:.1f}", f"{finer['errors'][name]:.1f}"
        rows.append([label, steps, *errors, f"{last['lowest']:.1f}", f"{last['seconds']:.0f}"])

    for name, run in (by_prefix(results, "hurried") | by_prefix(results, "wave")).items():
        _, n, backend = name.split("-")
        if last := run["days"].get("9"):
            add(f"C{n}, {backend.replace('tt', 'TT')}", name, f"{86400 / run['dt']:.0f}", last)
    for name, last in by_prefix(results, "dinosaur").items():
        _, truncation, steps = name.split("-")
        add(f"`dinosaur`, T{truncation}", f"dinosaur-{truncation}", steps, last)
    rows.append(["`dinosaur`, T85", "144", "", f"{finer['errors'][REFERENCE.stem]:.1f}", "", ""])
    return markdown(rows)


def checks_table(results):
    rows = [["Check", "Result"]]
    if jet := results.get("jet"):
        rows.append(["The jet at C24, day 5", f"{jet['error']:.1f} Pa rms from 1000 hPa"])
    if climate := results.get("climate"):
        jets = " and ".join(
            f"{one['speed']:.1f} m/s at {abs(one['lat']):g}°{'NS'[one['lat'] < 0]} "
            f"(sigma {one['sigma']:g})"
            for one in climate["jets"]
        )
        rows.append(
            [
                f"Held-Suarez at C32, the mean of days 200 to {climate['days']:g}",
                f"Jets of {jets}; {climate['ground']:.1f} m/s on the lowest level in the tropics",
            ]
        )
    runs = [row for run in results.values() for row in run_rows(run)]
    rows.append(["Mass, in every run on this page", f"Within {max(r['mass'] for r in runs):.0e}"])
    if costs := results.get("costs"):
        ours, theirs = (1000 * costs[name] for name in ("level_step", "yardstick"))
        rows += [
            [
                "A level's dense step at C48, over the [yardstick](performance.md)'s",
                f"{ours / theirs:.2f}: {ours:.2f} ms against {theirs:.2f} ms",
            ],
            [
                "Peak memory of six steps at C96, with 40 levels",
                f"{costs['megabytes_dense']:.0f} MB dense, {costs['megabytes_tt']:.0f} MB in TT",
            ],
        ]
    return markdown(rows)


def run_rows(run):
    if isinstance(run.get("days"), dict):
        return list(run["days"].values())
    return [run] if "mass" in run else []


def compression_table(results):
    header = ["Run", "Day", "Ranks", "Storage ratio", "With a fourth core", "Speed-up"]
    rows = [[*header, "From dense, Pa", "Its estimate"]]
    names = [*by_prefix(results, "wave"), *by_prefix(results, "turbulence")]
    for name in (name for name in names if name.endswith("-tt")):
        days, dense = results[name]["days"], results[name.replace("-tt", "-dense")]["days"]
        label = f"Wave, C{name.split('-')[1]}" if "wave" in name else "Held-Suarez, C32"
        shown = {*"013579", [*days][-1]} if "wave" in name else {"0", "1", "5", "10", [*days][-1]}
        for day in (day for day in days if day in dense and (day in shown or len(days) < 5)):
            row, stepped = days[day], float(day) > 0
            rows.append(
                [
                    label,
                    day,
                    ", ".join(map(str, row["ranks"])) + " ‡" * row["filled"],
                    f"{row['storage']:.1f}",
                    f"{row['storage_with_fourth_core']:.1f}",
                    f"{dense[day]['seconds'] / row['seconds']:.2f}" if stepped else "",
                    f"{row['from_dense']:.2g}" if stepped else "",
                    f"{row['estimate']:.2g}" if stepped else "",
                ]
            )
            label = ""
    return markdown(rows)


if __name__ == "__main__":
    stored = load(STORED)
    tables = {"wave": wave_table, "checks": checks_table, "compression": compression_table}
    for marker, table in tables.items():
        publish(marker, table(stored), page=PAGE)
