"""Shallow water and advection on the cubed sphere in tensor-train form.

Each name loads on first use, so importing the package is quick and does not start JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ttsphere.errors import InputError, RunFailed

if TYPE_CHECKING:
    from ttsphere.analysis.compressibility import compress, load_trains
    from ttsphere.analysis.pictures import plot
    from ttsphere.api import Result, compare, resume, run
    from ttsphere.simulation.config import Config
    from ttsphere.simulation.config_file import load_config
    from ttsphere.simulation.cores import load_cores
    from ttsphere.simulation.runtime import setup

__all__ = [
    "Config",
    "InputError",
    "Result",
    "RunFailed",
    "compare",
    "compress",
    "load_config",
    "load_cores",
    "load_trains",
    "plot",
    "resume",
    "run",
    "setup",
]

_HOMES = {
    "Config": "simulation.config",
    "Result": "api",
    "compare": "api",
    "compress": "analysis.compressibility",
    "load_config": "simulation.config_file",
    "load_cores": "simulation.cores",
    "load_trains": "analysis.compressibility",
    "plot": "analysis.pictures",
    "resume": "api",
    "run": "api",
    "setup": "simulation.runtime",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"ttsphere.{_HOMES[name]}"), name)
    if name in ("cases", "tt"):
        return import_module(f"ttsphere.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("ttsphere")
    raise AttributeError(f"module 'ttsphere' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "cases", "tt"]
