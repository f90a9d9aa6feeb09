"""Make some days of history, start the server, and keep the visitors coming."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from trimtab import progress
from trimtab.client import Client, ServerError
from trimtab.errors import InputError
from trimtab.serving.access import ADMIN_TOKEN, API_TOKEN
from trimtab.serving.address import reserved
from trimtab.serving.serve import Started, check_server, serve
from trimtab.showroom.shop import SCENARIO, Shop
from trimtab.simulation.settings import DAY

MOST_DAYS = 60
_DAY_SECONDS = 120
_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Opened:
    console: str
    url: str
    state: str
    admin_token: str | None
    """Only one that was made up for this run."""
    evidence: str = "simulated"


def announce(opened: Opened) -> None:
    token = f"the token {opened.admin_token}" if opened.admin_token else f"your {ADMIN_TOKEN}"
    print(
        f"Open {opened.console} and log in with any name and {token}",
        f"All that it shows is simulated, and a day there passes in {_DAY_SECONDS // 60} minutes.",
        f"Commands reach it with --state {opened.state}",
        "Ctrl-C stops it, and deletes that folder.",
        sep="\n",
        flush=True,
    )


def demo_console(
    *, port: int = 0, days: int = 6, seed: int = 0, on_start: Callable[[Opened], None] = announce
) -> None:
    """Serve the console on loopback until interrupted, after `days` of history.

    Port 0 picks a free one. `on_start` is called, on another thread, once it can be opened.
    """
    if not 1 <= days <= MOST_DAYS:
        raise InputError(f"--days {days}: expected 1 to {MOST_DAYS}")
    check_server(1, "event")
    with reserved(_LOOPBACK, port, False):
        pass  # a port that is taken is refused before the wait
    with TemporaryDirectory(prefix="trimtab-demo-") as folder:
        shop = Shop(Path(folder), seed, (time.time() // DAY - days) * DAY)
        with progress.showing():
            shop.make_history(days)
        closed, visiting = threading.Event(), list[threading.Thread]()

        def open_doors(started: Started) -> None:
            visiting.append(threading.Thread(target=_visit, args=(shop, started.url, closed)))
            visiting[0].start()
            url = started.url
            on_start(Opened(f"{url}/console", url, started.state, started.admin_token))

        try:
            serve(state=shop.state, port=port, host=_LOOPBACK, clock="event", on_start=open_doors)
        finally:
            closed.set()
            for thread in visiting:
                thread.join()


def _visit(shop: Shop, url: str, closed: threading.Event) -> None:
    pause = _DAY_SECONDS / SCENARIO["periods_per_day"]
    # The server stops before this thread is told to, and may do so in the middle of a period.
    with suppress(ServerError), Client(url, os.environ.get(API_TOKEN), timeout=120) as client:
        while shop.is_open:
            began = time.monotonic()
            shop.trade(client)
            if closed.wait(began + pause - time.monotonic()):
                return
