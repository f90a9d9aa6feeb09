"""`trimtab.programme`: a function for each `trimtab programme` command, imported when first used.

Modules are named apart from their functions, which importing them would otherwise hide.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from trimtab.lazy import importer

_HOMES: dict[str, str] = {
    "simulate": "simulating",
    "train": "training",
}

if TYPE_CHECKING:
    from trimtab.jobs.programme.simulating import simulate as simulate
    from trimtab.jobs.programme.training import train as train

__getattr__ = importer(__name__, _HOMES)


def __dir__() -> Iterable[str]:
    return _HOMES.keys()
