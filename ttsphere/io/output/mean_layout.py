"""The layout of means.nc: that of the fields, with each interval's bounds."""

from dataclasses import replace

from ttsphere.equations.water import EXCHANGES
from ttsphere.io.diagnostics.air import PRESSURE_AXIS, SIGMA_AXIS
from ttsphere.io.diagnostics.eddies import COVARIANCES
from ttsphere.io.output.layout import TIME_BOUNDS, FileLayout, Variable

# These are stored, or follow linearly from what is. The rest are ratios of two such means.
PLAIN = ("height", "depth", "tracer", "temperature", "surface_pressure", "ground_height")


def mean_layout(layout: FileLayout, has_covariances: bool = False) -> FileLayout:
    fields = {name: _as_mean(name, variable) for name, variable in layout.fields.items()}
    for name, (*_, units, text) in COVARIANCES.items() if has_covariances else ():
        like = layout.fields["temperature"]
        about = {key: one for key, one in like.attributes.items() if key != "standard_name"}
        fields[name] = like._replace(attributes=about | {"units": units, "long_name": text})
    bounds = {TIME_BOUNDS: Variable(("bnds",), {})}
    return replace(layout, sizes={**layout.sizes, "bnds": 2}, fields=bounds | fields)


def _as_mean(name: str, variable: Variable) -> Variable:
    about = dict(variable.attributes)
    if SIGMA_AXIS in variable.dimensions and name != "vorticity":
        about["cell_methods"] = "time: mean (weighted by surface pressure)"
    elif PRESSURE_AXIS in variable.dimensions:
        about["long_name"] += ", in the time-mean flow"
    elif name in (*PLAIN, *EXCHANGES):
        about["cell_methods"] = "time: mean"
    elif name in ("u", "v") or name.startswith("tracer_"):
        about["cell_methods"] = "time: mean (weighted by depth)"
    else:
        about["long_name"] += ", in the time-mean flow"
    return variable._replace(attributes=about)
