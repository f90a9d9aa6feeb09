"""Candidates for a user or an anchor: channels that are built offline, and their blend.

Start at `channel.py` and `blend.py`. The names below, among them a function for each
`trimtab recall` command, are imported when they are first used.
"""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

_HOMES = {
    "Query": "recall.query",
    "Recall": "recall.blend",
    "load": "recall.storage",
    "build": "jobs.recall",
    "swing": "jobs.recall",
}

if TYPE_CHECKING:
    from trimtab.jobs.recall import build as build
    from trimtab.jobs.recall import swing as swing
    from trimtab.recall.blend import Recall as Recall
    from trimtab.recall.query import Query as Query
    from trimtab.recall.storage import load as load


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"trimtab.{_HOMES[name]}"), name)


def __dir__() -> Iterable[str]:
    return _HOMES.keys()
