import pytest

import trimtab
from benchmarks.servers import serving
from tests.learning.agents.serving import Stage


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    """One server for every agent's test."""
    folder = tmp_path_factory.mktemp("stage")
    (folder / "serve.toml").write_text('[scenes.default]\nscore = "1"\n')
    with (
        serving(folder / "state", folder / "serve.toml", "--workers", 1) as server,
        trimtab.Client(server.url, timeout=60, admin_token=server.admin_token) as client,
    ):
        yield Stage(server, client)
