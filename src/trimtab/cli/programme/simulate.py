"""Try a programme out before it goes live."""

from pathlib import Path
from typing import Annotated

import typer

import trimtab
from trimtab.cli.common import Json, Seed, print_json, running

commands = typer.Typer()


@commands.command()
def simulate(
    file: Annotated[Path, typer.Argument(help="The programme, in TOML.")],
    scenario: Annotated[str, typer.Option(help="A marketplace's name or file.")] = "launches",
    days: Annotated[int | None, typer.Option(min=1, help="In place of the scenario's.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the report and tables.")] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Run a programme in the marketplace, beside a copy of it that has none.

    Example: trimtab programme simulate programme.toml --days 14 --out trial
    """
    with running(json):
        found = trimtab.programme.simulate(file, out, scenario=scenario, days=days, seed=seed)
    if json:
        print_json(found.to_dict())
    else:
        from trimtab.reports.programme import programme_summary

        typer.echo(programme_summary(found))
        typer.echo(f"\nReport: {out / 'report.html' if out else 'use --out DIR'}")
