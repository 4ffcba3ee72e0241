"""The speed of --order 5, for docs/fifth-order.md. It needs a quiet machine and gcc with OpenMP.

    python validation/fifth_order_speed.py

Both sides of each ratio are measured here, in about two minutes.
"""

import tempfile

from fifth_order import MANUAL
from production_common import finish
from speed import bare_import, checks_table, ratio, timed, yardstick
from speed_common import publish

from ttsphere.benchmarks.tables import duration


def rows():
    theirs = yardstick(int) * 1024**2
    sizes = {1024: 8, 256: 50, 32: 1000}
    pace = {
        n: timed(n, None, steps, order=5, flux="roe").seconds_per_step for n, steps in sizes.items()
    }
    details = f"{duration(pace[1024])} against {duration(theirs)}"
    yield ratio("A dense step over the yardstick's, C1024", pace[1024] / theirs, details)
    small, large = (1e9 * pace[n] / (6 * n * n) for n in (32, 256))
    details = f"{small:.0f} ns a step against {large:.0f} ns"
    yield ratio("A cell at C32 over one at C256", small / large, details)

    options = "--order 5 --case williamson6 --n 32 --days 1 --backend dense"
    with tempfile.TemporaryDirectory() as out:
        ours = min(finish(f"run {options} --overwrite --out", out).seconds for _ in range(3))
    theirs = min(bare_import() for _ in range(3))
    details = f"{duration(ours)} against {duration(theirs)}"
    yield ratio(f"A second `run {options}` over `import jax`", ours / theirs, details)


if __name__ == "__main__":
    print(table := checks_table(rows()))
    publish("speed", table, page=MANUAL)
