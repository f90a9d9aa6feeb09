"""Train a ranking model that balances several objectives."""

from pathlib import Path
from typing import Annotated

import typer

import trimtab
from trimtab.cli.common import (
    ColumnNames,
    Device,
    Items,
    Json,
    Seed,
    Users,
    aliases,
    print_json,
    running,
)
from trimtab.cli.train import Events

commands = typer.Typer()


@commands.command()
def pareto(
    settings: Annotated[Path, typer.Argument(help="A TOML file naming data and objectives.")],
    out: Annotated[Path, typer.Option(help="The folder for the policy, report and checkpoints.")],
    method: Annotated[
        str | None, typer.Option(help="fixed, mgda, pe-ltr or paperec, in place of the file's.")
    ] = None,
    candidates: Annotated[str | None, typer.Option(help="A log, in place of the file's.")] = None,
    events: Events = None,
    items: Items = None,
    users: Users = None,
    column: ColumnNames = None,
    device: Device = "cpu",
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Train a ranking model that balances several objectives, such as clicks and dwell time.

    Example: trimtab pareto pareto.toml --out run
    """
    with running(json):
        result = trimtab.pareto(
            settings,
            out,
            method=method,
            candidates=candidates,
            events=events,
            items=items,
            users=users,
            columns=aliases(column),
            device=device,
            seed=seed,
        )
    if json:
        print_json(result.to_dict())
    else:
        from trimtab.reports.pareto import pareto_summary

        typer.echo(f"{pareto_summary(result)}\n\nWrote {out / 'policy'} and {out / 'report.html'}")
