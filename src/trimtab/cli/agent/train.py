"""Train reinforcement-learning recommenders."""

from pathlib import Path
from typing import Annotated

import typer

import trimtab
from trimtab.cli.common import ColumnNames, Device, Json, Seed, aliases, print_json, running

commands = typer.Typer()


@commands.command()
def train(
    file: Annotated[Path, typer.Argument(help="An agents file.")],
    out: Annotated[Path, typer.Option(help="The folder for the agents.")] = Path("agents"),
    agent: Annotated[list[str] | None, typer.Option(help="Only this one. Repeatable.")] = None,
    column: ColumnNames = None,
    device: Device = "cpu",
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Train a file's agents and export them for the server. Run it again to resume.

    Example: trimtab agent train agents.toml --out agents
    """
    with running(json):
        result = trimtab.agent.train(
            file, out, agents=agent, columns=aliases(column), device=device, seed=seed
        ).to_dict()
    if json:
        print_json(result)
    else:
        from trimtab.reports.agent_training import training_summary

        typer.echo(training_summary(result))
