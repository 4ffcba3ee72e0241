"""Every case in both solvers, and the tables and pictures of docs/validation.md.

    python validation/accuracy.py           the suite
    python validation/accuracy.py --long    and the long runs
    python validation/accuracy.py --only galewsky

It resumes where it stopped. Delete validation/results/accuracy.json to begin again.
"""

import click
from accuracy_report import write_report
from accuracy_suite import LONG, SUITE
from speed_common import RESULTS
from trial_runner import run_missing


@click.command(help=__doc__)
@click.option("--long", is_flag=True, help="The long runs too.")
@click.option("--only", default="", help="Only trials whose name holds this text.")
def main(long, only):
    # The long runs go on from where the suite's trials end, so they come after it.
    for trials in (SUITE, LONG if long else []):
        results = run_missing([t for t in trials if only in t.name], RESULTS / "accuracy.json")
    write_report(results)


if __name__ == "__main__":
    main()
