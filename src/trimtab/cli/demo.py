"""See the main job done, with no input."""

from pathlib import Path
from typing import Annotated

import typer

import trimtab
from trimtab.cli.common import Json, Seed, print_json, reporting_bad_input, running

commands = typer.Typer()


@commands.command()
def demo(
    out: Annotated[Path, typer.Option(help="The folder to write.")] = Path("trimtab-demo"),
    console: Annotated[
        bool, typer.Option("--console", help="Open the operator console on it instead.")
    ] = False,
    port: Annotated[int, typer.Option(help="For --console. 0 picks a free one.")] = 0,
    days: Annotated[int, typer.Option(help="For --console: the days of history.")] = 6,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Tune a policy on a simulated marketplace's log, then see what it really does there.

    With --console, serve a running simulated marketplace and its console until Ctrl-C.

    Example: trimtab demo
    """
    if console:
        from trimtab.showroom.opening import announce

        with reporting_bad_input(json):
            tell = print_json if json else announce
            return trimtab.demo_console(port=port, days=days, seed=seed, on_start=tell)
    from trimtab.reports.demo import demo_summary

    with running(json):
        result = trimtab.demo(out, seed=seed)
    if json:
        print_json(result.to_dict())
    else:
        typer.echo(demo_summary(result))
