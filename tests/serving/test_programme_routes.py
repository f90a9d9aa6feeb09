import pytest

from tests.serving.support import send
from trimtab.client import RequestError


def test_directives_over_http(server, client, tmp_path):
    assert send(server, "/v1/directives", [{"item_id": "x", "action": "enrol"}]).status == 401
    assert client.direct("suspend", ["x/1", 7]).items == 2
    assert client.boosts().suspended == ["7", "x/1"]
    with pytest.raises(RequestError, match=r"\[1\].action"):
        client.apply_directives(
            [{"item_id": i, "action": a} for i, a in [("x", "enrol"), ("y", "z")]]
        )
    (tmp_path / "back.csv").write_text("item_id\nx/1\n7\n")
    assert client.upload_directives(tmp_path / "back.csv", "unsuspend").items == 2
    assert (client.pause().paused, client.boosts().paused) == (True, True)
    assert not client.resume().paused
    assert client.directives().items == []
