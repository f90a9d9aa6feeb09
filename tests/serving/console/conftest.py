import polars as pl
import pytest

import trimtab
from benchmarks.servers import serving
from tests.engine.campaigns.shop import ITEMS, is_new, visit
from tests.serving.console.operators import ODD, TOKENS, Operator

SETTINGS = '[data]\nitems = "items.csv"\n[scenes.default]\nscore = "pctr * pcvr"\nslots = 5\n'


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """Two workers and a little traffic. Every fifth item is new, and has an odd category."""
    folder, items = tmp_path_factory.mktemp("console"), [f"i{n}" for n in range(ITEMS)]
    columns = {
        "item_id": items,
        "is_new": [int(is_new(item)) for item in items],
        "category": [ODD if is_new(item) else "toys" for item in items],
        "price": range(ITEMS),
    }
    pl.DataFrame(columns).write_csv(folder / "items.csv")
    (settings := folder / "serve.toml").write_text(SETTINGS)
    with serving(folder / "state", settings, "--workers", 2, environment=TOKENS) as server:
        with trimtab.Client(server.url, timeout=60) as client:
            visit(client, range(9_000, 9_100))
        yield server


@pytest.fixture
def site(shop):
    """A client, after whose test nothing is booked or paused."""
    with trimtab.Client(shop.url, timeout=120, admin_token="admin", actor="Søknad bot") as client:
        yield client
        client.resume()
        for status in client.campaigns():
            client.delete_campaign(status.name)


@pytest.fixture
def operator(shop):
    return Operator(shop).logged_in("Day shift", "admin")
