"""The command line as real processes: signals, and two processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr

import ttsphere

OPTIONS = ["--case", "gaussian-hill", "--n", "12", "--dt", "3600", "--output-every", "4", "--json"]


@pytest.fixture
def spawn(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_"))}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    started = []

    def spawn(*arguments):
        command = [sys.executable, "-m", "ttsphere", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=environment, **pipes))
        return started[-1]

    yield spawn
    for process in started:
        process.kill()
        process.communicate()


def test_two_processes_write_save_on_sigterm_and_match_one(spawn, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    out = tmp_path / "two"
    arguments = ["run", *OPTIONS, "--backend", "dense", "--steps", 40000, "--devices", 6]
    arguments += ["--out", out, "--coordinator", address, "--num-processes", 2, "--process-id"]
    first, second = (spawn(*arguments, index) for index in (0, 1))
    table = out / "diagnostics.csv"
    deadline = time.monotonic() + 300  # so that a deadlock fails, and does not hang
    while not (table.exists() and len(table.read_text().splitlines()) > 3):
        assert first.poll() is None and second.poll() is None, first.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    with pytest.raises(ttsphere.InputError, match="another run is writing"):
        ttsphere.resume(out)
    second.send_signal(signal.SIGTERM)
    summary = json.loads(first.communicate()[0])
    assert second.communicate()[0] == ""
    assert (first.returncode, second.returncode, summary["status"]) == (143, 143, "interrupted")

    steps = summary["steps"] + 5
    resumed = ttsphere.resume(out, steps=steps, devices=1)
    alone = ttsphere.run(
        case="gaussian-hill",
        n=12,
        dt=3600,
        output_every=4,
        backend="dense",
        steps=steps,
        out=tmp_path / "one",
    )
    with xr.open_dataset(out / "fields.nc") as fields, alone.dataset() as expected:
        np.testing.assert_array_equal(fields.step, expected.step)
        np.testing.assert_allclose(fields.tracer, expected.tracer, rtol=0, atol=1e-10)
    assert resumed.summary["mass_drift"] < 1e-12


def test_importing_and_refusing_options_do_not_start_jax():
    script = (
        "import sys, ttsphere, ttsphere.cli\n"
        "try: ttsphere.cli.main(['run', '--n', '4'])\n"
        "except SystemExit as stop: print(stop.code, 'jax' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "2 False\n"
