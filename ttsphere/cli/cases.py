"""`ttsphere cases`."""

import click

from ttsphere.cli.report import json_option, print_json


@click.command("cases")
@json_option
def command(as_json: bool) -> None:
    """List the built-in cases."""
    from ttsphere.cases import CASES

    if as_json:
        listed = [
            {"name": name, "default_days": case.default_days, "description": case.description}
            for name, case in CASES.items()
        ]
        print_json({"cases": listed})
        return
    width = max(map(len, CASES))
    click.echo(f"{'case':<{width}}  {'days':>8}")
    for name, case in CASES.items():
        click.echo(f"{name:<{width}}  {case.default_days:>8.3g}  {case.description}")
