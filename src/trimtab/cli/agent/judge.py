"""Choose among agents without going live."""

from pathlib import Path
from typing import Annotated, Any

import typer

import trimtab
from trimtab.cli.common import ColumnNames, Device, Json, Seed, aliases, print_json, running

commands = typer.Typer()

Settings = Annotated[Path, typer.Argument(help="An agents file.")]
Episodes = Annotated[int, typer.Option(help="How many to play in the environment.")]
Discount = Annotated[float, typer.Option(help="Of the return that is measured.")]
Horizon = Annotated[int | None, typer.Option(help="Count only this many steps of an episode.")]
Drawn = Annotated[bool, typer.Option("--drawn", help="Judge slates as drawn, not the best ones.")]
Success = Annotated[
    float | None, typer.Option(help="For OPC: a success returns more. By default, the median.")
]


@commands.command()
def evaluate(
    settings: Settings,
    agent: Annotated[Path, typer.Argument(help="A folder that `agent train` wrote: RUN/NAME.")],
    candidates: Annotated[str | None, typer.Option(help="In place of the file's.")] = None,
    events: Annotated[str | None, typer.Option(help="In place of the file's.")] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="The agent never met this log, so use all of it.")
    ] = False,
    episodes: Episodes = 1_000,
    discount: Discount = 1.0,
    horizon: Horizon = None,
    drawn: Drawn = False,
    success: Success = None,
    column: ColumnNames = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Estimate a trained agent's return on the held-out users, and in the file's environment.

    Example: trimtab agent evaluate agents.toml agents/slateq
    """
    _run("evaluate", dict(locals()))


@commands.command()
def compare(
    settings: Settings,
    out: Annotated[Path, typer.Option(help="The folder for the report.")] = Path("comparison"),
    agents: Annotated[
        list[str] | None, typer.Option("--agent", help="Only this one. Repeatable.")
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many times to train each.")] = 3,
    episodes: Episodes = 1_000,
    discount: Discount = 1.0,
    horizon: Horizon = None,
    drawn: Drawn = False,
    success: Success = None,
    column: ColumnNames = None,
    device: Device = "cpu",
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Train a file's agents and three baselines over several seeds, and write one report.

    Example: trimtab agent compare agents.toml --out comparison
    """
    _run("compare", dict(locals()))
    if not json:
        typer.echo(f"\nReport: {out / 'report.html'}")


def _run(job: str, options: dict[str, Any]) -> None:
    with running(json := options.pop("json")):
        columns = aliases(options.pop("column"))
        result = getattr(trimtab.agent, job)(**options, columns=columns)
    if json:
        print_json(result.to_dict())
    else:
        from trimtab.reports import agent_comparison

        is_alone = job == "evaluate"
        summary = (
            agent_comparison.agent_summary if is_alone else agent_comparison.comparison_summary
        )
        typer.echo(summary(result))
