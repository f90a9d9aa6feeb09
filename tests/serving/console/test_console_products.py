import csv
import io
import json
import re

import pytest
from typer.testing import CliRunner

from tests.engine.campaigns.shop import ITEMS
from tests.serving.console.operators import ODD, Operator
from tests.serving.support import eventually, send
from tests.serving.test_requests import check_documented
from trimtab.cli import app
from trimtab.client import RequestError

FUNNEL, ADMIN = "/console/products", {"Authorization": "Bearer admin"}
SETTINGS, UPLOAD, DIRECT = (f"{FUNNEL}/{name}" for name in ("settings", "upload", "direct"))
PROGRAMME = {"budget": {"impressions": 5_000}, "items": "is_new == 1", "window": "2d"}
NEW = ITEMS // 5


@pytest.fixture
def running(site):
    """The client, once the server's control process has listed the new items."""
    site.start_programme(PROGRAMME)
    eventually(lambda: site.funnel().total >= NEW)
    yield site
    site.stop_programme()
    for action in ("unenrol", "restore", "unsuspend", "deprioritise"):
        site.direct(action, [own.item_id for own in site.directives().items])


def test_metrics_and_places_follow_the_programme(running, shop):
    def scraped():
        return send(shop, "/metrics", **ADMIN).content.decode()

    eventually(lambda: 'trimtab_programme_limit{budget="impressions"}' in scraped())
    counts = re.findall(r'trimtab_programme_items{stage="(\w+)"} (.*)', scraped())
    assert {stage: float(count) for stage, count in counts} == running.programme().stages
    running.start_programme(PROGRAMME | {"graduation": {"impressions": 1e12}})  # beyond its recalls
    running.direct("prioritise", "i5")
    eventually(lambda: running.programme_places().items)
    assert [(p.item_id, p.category) for p in running.programme_places().items] == [("i5", ODD)]
    running.stop_programme()
    assert not running.programme_places().items
    assert "trimtab_programme" not in scraped()


def test_the_form_starts_changes_and_stops_the_programme(site, operator):
    assert "The programme is not running" in operator.get(FUNNEL).text
    blank = operator.get(SETTINGS).form(SETTINGS)
    page = operator.post(SETTINGS, blank | {"impressions": "many", "days": "12"})
    assert (page.wrong, page.form(SETTINGS)["days"]) == (["impressions"], "12")
    page = operator.post(SETTINGS, blank | {"sales": "1,500", "items": "is_nwe == 1"})
    assert page.wrong == ["items"]
    assert "Did you mean 'is_new'" in page.text
    assert "The programme is started" in operator.post(SETTINGS, blank | {"sales": "1,500"}).text
    seen = operator.get(SETTINGS)
    site.start_programme(PROGRAMME)
    page = operator.post(SETTINGS, seen.form(SETTINGS) | {"days": "9"})
    assert "changed meanwhile" in page.text
    assert site.programme().settings.days == 30
    operator.post(SETTINGS, page.form(SETTINGS))
    assert (site.programme().settings.days, site.programme().settings.window) == (9, "2d")
    operator.post(f"{FUNNEL}/stop", operator.get(SETTINGS).form("/stop"))
    assert site.programme().state == "stopped"


def test_ticked_items_are_suspended_and_that_is_undone(running, operator, shop):
    page = operator.get(f"{FUNNEL}?sort=item_id")
    assert ODD in page.text
    assert not any(own.get("id") == "odd" for _, own in page.elements)
    assert "tick some items" in operator.post(DIRECT, page.form(DIRECT)).text
    page = operator.post(DIRECT, page.form(DIRECT) | {"item": "i5", "action": "suspend"})
    assert "Suspended the item 'i5'" in page.text
    assert [entry.item_id for entry in running.funnel(stage="suspended").items] == ["i5"]
    assert running.boosts().suspended == ["i5"]
    eventually(lambda: "Suspended by hand" in operator.get(f"{FUNNEL}/item?id=i5").text)
    operator.post("/console/undo", page.form("/console/undo"))
    assert running.funnel(stage="suspended").total == 0

    reader = Operator(shop).logged_in("Visitor", "read")
    for path in (FUNNEL, f"{FUNNEL}/item?id=i5", SETTINGS, UPLOAD):
        page = reader.get(path)
        assert page.status == 200
        assert {action for action, _ in page.forms} <= {"/console/logout", FUNNEL}
    assert reader.get(f"{FUNNEL}/item?id=nothing").status == 404


def test_an_upload_with_bad_rows_changes_nothing(running, operator):
    fields = operator.get(UPLOAD).form(UPLOAD)
    page = operator.upload(UPLOAD, fields, "file", "list.csv", b"item_id,action\ni1,enrol\ni2,x\n")
    assert page.wrong == ["file"]
    assert "list.csv, row 2 (line 3): there is no action 'x'" in page.text
    assert running.directives().items == []
    download = operator.send(f"{FUNNEL}.csv?search=i10").content
    rows = list(csv.DictReader(io.StringIO(download.decode("utf-8-sig"))))
    assert [(row["item_id"], row["category"]) for row in rows if row["item_id"] == "i10"] == [
        ("i10", f"'{ODD}")
    ]
    page = operator.upload(UPLOAD, fields | {"action": "prioritise"}, "file", "a.csv", download)
    assert "Prioritised 3 items" in page.text
    typed = fields | {"ids": "i1\n i2 \n"}
    assert operator.upload(UPLOAD, typed, "file", "", b"").wrong == ["action"]
    assert (
        "Enrolled 2 items"
        in operator.upload(UPLOAD, typed | {"action": "enrol"}, "file", "", b"").text
    )


def test_the_routes_answer_as_documented(running, shop):
    document = send(shop, "/openapi.json").json
    for path in (
        "",
        "/items?limit=3&page=2",
        "/item?item_id=i5",
        "/item?item_id=no",
        "/items?sort=x",
    ):
        reply = send(shop, f"/v1/programme{path}", **ADMIN)
        check_documented(document, f"/v1/programme{path.partition('?')[0]}", "get", reply)
    for path, method in (("/v1/directives", "post"), ("/v1/programme", "put")):
        media = document["paths"][path][method]["requestBody"]["content"]["application/json"]
        reply = send(shop, path, media["example"], method.upper(), **ADMIN)
        assert reply.status == 200
        check_documented(document, path, method, reply)
    assert send(shop, "/v1/programme/items.csv", **ADMIN).content.count(b"\n") > NEW
    reply = send(shop, "/v1/directives/upload?action=remove", b"item_id\ni0\n", **ADMIN)
    assert (reply.json["items"], running.programme_item("i0").entry.stage) == (1, "removed")
    assert (
        send(shop, "/v1/programme", PROGRAMME, "PUT", **ADMIN, **{"If-Match": "old"}).status == 412
    )
    with pytest.raises(RequestError, match=r"boosts\.dqn"):
        running.start_programme(PROGRAMME | {"boosts": {"dqn": "model"}})


def test_the_commands_work_on_a_running_servers_folder(running, shop, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, ["programme", *map(str, arguments), "--state", shop.state])

    (tmp_path / "programme.toml").write_text("[budget]\nsales = 250\n")
    assert "is running" in run("start", tmp_path / "programme.toml").stdout
    assert "Changed 2 items" in run("direct", "suspend", "i0", "i5").stdout
    assert "i5 is suspended" in run("item", "i5").stdout
    assert json.loads(run("show", "--json").stdout)["stages"]["suspended"] == 2
    assert (
        "Wrote 2 items" in run("funnel", "--stage", "suspended", "--out", tmp_path / "a.csv").stdout
    )
    assert "Changed 2 items" in run("upload", tmp_path / "a.csv", "--action", "unsuspend").stdout
    assert "waiting" in run("funnel").stdout
    assert (run("pause").exit_code, running.programme().state) == (0, "paused")
    assert (run("resume").exit_code, run("direct", "boost", "i0").exit_code) == (0, 2)
    assert "is stopped" in run("stop").stdout
