"""Time and peak memory of `ttsphere compress` on 0.25-degree files, for docs/compressibility.md.

python validation/compress_cost.py

The field is noise, which has full rank and so is the dearest to factorise.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np

COMMAND = Path(sys.executable).with_name("ttsphere")


def write(path: Path, times: int) -> None:
    axes = {"time": np.arange(times), "lat": np.linspace(90, -90, 721), "lon": np.arange(1440) / 4}
    random = np.random.default_rng(0)
    with netCDF4.Dataset(path, "w") as file:
        for name, values in axes.items():
            file.createDimension(name, values.size)
            file.createVariable(name, "f8", name)[:] = values
        field = file.createVariable("noise", "f4", tuple(axes))
        for index in range(times):
            field[index] = random.standard_normal((721, 1440), np.float32)


def main(folder: Path) -> None:
    print("| Times in the file | Options | Seconds | Peak memory, GB |")
    report = ["--out", str(folder / "report")]
    for times, options in ((1, []), (1, report), (12, []), (120, [])):
        write(folder / "a.nc", times)
        began = time.perf_counter()
        child = subprocess.Popen(
            [COMMAND, "compress", folder / "a.nc", *options], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit("ttsphere compress failed")
        seconds, peak = time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9
        print(f"| {times} | {' '.join(options[:1])} | {seconds:.1f} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
