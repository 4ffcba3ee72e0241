"""The report: one HTML file with no scripts and no links, its pictures inside it."""

import base64
import io
from importlib.resources import files

import jinja2
from matplotlib.figure import Figure

from ttsphere.compressibility import figures, tables, verdict
from ttsphere.compressibility.field import Exhibits
from ttsphere.compressibility.results import FieldResult
from ttsphere.plots.style import styled


def render(
    source: str, fields: list[FieldResult], exhibits: list[Exhibits], notes: list[str]
) -> str:
    with styled():
        pictures = [
            (_encoded(figures.curves(field, shown)), _encoded(figures.maps(field, shown)))
            for field, shown in zip(fields, exhibits, strict=True)
        ]
    template = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        source=source, fields=fields, pictures=pictures, notes=notes, tables=tables, verdict=verdict
    )


def _encoded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", metadata={"Software": None})
    return base64.b64encode(picture.getvalue()).decode()
