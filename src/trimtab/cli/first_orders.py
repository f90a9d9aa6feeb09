"""Estimate what a first order in a category is worth."""

from pathlib import Path
from typing import Annotated, Any

import typer

import trimtab
from trimtab.cli.common import ColumnNames, Items, Json, Seed, Users, aliases, print_json, running
from trimtab.cli.evaluate import definitions

commands = typer.Typer()


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


@commands.command()
def first_orders(
    log: Annotated[str, typer.Argument(help="Candidates with explored pages, or a state folder.")],
    events: Annotated[str | None, _option("TABLE", "All orders, wherever they arose.")] = None,
    out: Annotated[Path, _option("DIR", "For column.toml and result.json.")] = Path("first-orders"),
    horizon: Annotated[str, _option("SPAN", "How long later orders are counted for.")] = "14d",
    gap: Annotated[str, _option("SPAN", "Orders this near to a page are of its visit.")] = "1h",
    new: Annotated[str, _option("COL", "True if the user is new to the category.")] = (
        "is_new_category"
    ),
    expected: Annotated[str, _option("COL", "The predicted order rate.")] = "pctr * pcvr",
    category: Annotated[str, _option("COL", "What to give values by.")] = "category",
    features: Annotated[
        list[str] | None,
        _option("COL", "A number known before the page, to adjust for. Repeatable.", "--feature"),
    ] = None,
    order: Annotated[str, _option("TYPE", "The event that is an order.")] = "order",
    method: Annotated[
        str | None, _option("adjusted|randomised", "The estimate that the column takes.")
    ] = None,
    window: Annotated[str, _option("SPAN", "How late an order still belongs to its page.")] = "7d",
    as_of: Annotated[
        str | None, _option("TIME", "The events' end, if after the last page.")
    ] = None,
    items: Items = None,
    users: Users = None,
    column: ColumnNames = None,
    derive: Annotated[
        list[str] | None, _option("NAME=FORMULA", "Define or correct a column. Repeatable.")
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Estimate what a first order in a category adds to a user's later orders, as a column.

    Example: trimtab first-orders log.parquet --events events.parquet --items items.parquet
    """
    options = {**locals(), "features": features or []}
    for name in ("column", "derive", "json"):
        del options[name]
    with running(json):
        result = trimtab.first_orders(
            **options, columns=aliases(column), derived=definitions(derive)
        )
    if json:
        print_json(result.to_dict())
    else:
        from trimtab.reports.first_orders import first_orders_summary

        typer.echo(first_orders_summary(result))
        if result.derived:
            typer.echo(f"\nColumn: {out / 'column.toml'}")
