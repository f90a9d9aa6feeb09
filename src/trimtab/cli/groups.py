"""A group of commands, gathered from the modules of a package."""

import pkgutil
from collections.abc import Iterable
from importlib import import_module

import typer


def gathered(package: str, path: Iterable[str], help: str) -> typer.Typer:
    """The group is named after the package. Each module has its `commands`."""
    group = typer.Typer(no_args_is_help=True, help=help)
    for module in pkgutil.iter_modules(path):
        group.add_typer(import_module(f"{package}.{module.name}").commands)
    commands = typer.Typer()
    commands.add_typer(group, name=package.rpartition(".")[2])
    return commands
