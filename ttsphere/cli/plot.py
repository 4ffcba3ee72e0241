"""`ttsphere plot`"""

from pathlib import Path

import click

from ttsphere.cli.report import json_option, print_json, print_note

VIEWS = ("world", "globe", "cube")


@click.command("plot")
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--var", "variable", metavar="NAME", help="What to map. Default: height, or the scalar."
)
@click.option("--day", type=float, help="Map the output nearest to this day. Default: the last.")
@click.option(
    "--view",
    type=click.Choice(VIEWS, case_sensitive=False),
    multiple=True,
    help="Draw only this view; may be repeated. A video shows the first.",
)
@click.option(
    "--centre",
    "--center",
    type=(float, float),
    metavar="LON LAT",
    help="Where the globe faces, in degrees. Default: the strongest feature.",
)
@click.option("--video", is_flag=True, help="Also film every output, as an MP4.")
@click.option("--gif", is_flag=True, help="Film as a GIF instead.")
@json_option
def command(
    directory: Path,
    variable: str | None,
    day: float | None,
    view: tuple[str, ...],
    centre: tuple[float, float] | None,
    video: bool,
    gif: bool,
    as_json: bool,
) -> None:
    """Draw maps, curves and videos of a run or a comparison into DIR/plots."""
    from ttsphere.plots.pictures import plot

    files = plot(
        directory,
        variable=variable,
        day=day,
        view=view or VIEWS,
        centre=centre,
        video="gif" if gif else "mp4" if video else None,
        note=print_note,
    )
    if as_json:
        print_json({"files": [str(path) for path in files]})
    else:
        for path in files:
            click.echo(path)
