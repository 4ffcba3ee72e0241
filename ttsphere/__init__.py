"""Shallow water and advection on the cubed sphere in tensor-train form.

Each name loads on first use, so importing the package is quick and does not start JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ttsphere.errors import InputError, RunFailed

if TYPE_CHECKING:
    from ttsphere.api import Result, compare, converge, resume, run
    from ttsphere.compressibility import compress, load_trains
    from ttsphere.config.file import load_config
    from ttsphere.config.options import Config
    from ttsphere.equations.base import Planet
    from ttsphere.experiments.spectra_and_means import diagnose
    from ttsphere.output.cores import load_cores
    from ttsphere.plots.field_map import plot_field
    from ttsphere.plots.pictures import plot
    from ttsphere.simulation.runtime import setup

__all__ = [
    "Config",
    "InputError",
    "Planet",
    "Result",
    "RunFailed",
    "compare",
    "compress",
    "converge",
    "diagnose",
    "load_config",
    "load_cores",
    "load_trains",
    "plot",
    "plot_field",
    "resume",
    "run",
    "setup",
]

_HOMES = {
    "Config": "config.options",
    "Planet": "equations.base",
    "Result": "api",
    "compare": "api",
    "compress": "compressibility",
    "converge": "api",
    "diagnose": "experiments.spectra_and_means",
    "load_config": "config.file",
    "load_cores": "output.cores",
    "load_trains": "compressibility",
    "plot": "plots.pictures",
    "plot_field": "plots.field_map",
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
