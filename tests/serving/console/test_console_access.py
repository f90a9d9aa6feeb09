import time
from contextlib import closing
from urllib.parse import urlencode

import pytest

import trimtab
from tests.engine.campaigns.shop import campaign
from tests.serving.console.operators import Operator
from tests.serving.support import send
from trimtab.client import RequestError
from trimtab.errors import InputError
from trimtab.serving.access import Guard, guard_from_environment
from trimtab.serving.console import sessions
from trimtab.serving.console.site import PAGES
from trimtab.serving.routes import Call, Caller
from trimtab.state.folder import open_store

PUBLIC = ("/console/login", "/console/static/{file}", "/console/")
GUARDED = [route for route in PAGES if route.path not in PUBLIC]
HARMLESS = ("/console/logout", "/console/book", "/console/campaigns/{name}/edit")


def example(route):
    return route.path.replace("*", "x").format_map(dict.fromkeys(route.parameters, "x"))


def log_in(shop, headers=None, **fields):
    body = urlencode({"name": "Night shift", "token": "admin"} | fields).encode()
    return send(shop, "/console/login", body, **headers or {})


def test_every_page_needs_a_login(shop):
    for route in GUARDED:
        reply = send(shop, example(route), b"a=1" if route.method == "POST" else None)
        assert (reply.status, reply.content) == (303, b"")
        assert reply.headers["location"].startswith("/console/login?")
    assert send(shop, "/console", Authorization="Bearer admin").status == 200
    assert send(shop, "/console/login", b"a" * 70_000).status == 413


def test_every_form_needs_its_key_and_its_own_site(shop, site, operator):
    fields = operator.get("/console").form("/pause")
    others = Operator(shop).logged_in("Other", "admin").get("/console").form("/pause")
    for route in (route for route in GUARDED if route.method == "POST"):
        assert operator.post(example(route), {}).status == 403
    assert operator.post("/console/pause", others).status == 403
    for headers in ({"Origin": "http://shop.example"}, {"Sec-Fetch-Site": "same-site"}):
        assert operator.post("/console/pause", fields, **headers).status == 403
        assert log_in(shop, headers).status == 403
    assert not site.directives().paused
    assert "Everything is paused" in operator.post("/console/pause", fields, Origin=shop.url).text
    assert site.directives().paused
    assert send(shop, "/v1/audit", Cookie=operator.cookie).status == 401


def test_the_cookie_is_private_and_dies_on_logging_out(shop, operator):
    plain, secure = (log_in(shop, {"X-Forwarded-Proto": p}).headers for p in ("http", "https"))
    assert {"HttpOnly", "SameSite=Lax", "Path=/console"} < set(plain["set-cookie"].split("; "))
    assert ("Secure" in plain["set-cookie"], "Secure" in secure["set-cookie"]) == (False, True)
    cookie, page = operator.cookie, operator.get("/console/audit")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    assert {send(shop, "/console/audit", Cookie=cookie).status for _ in range(12)} == {200}
    assert "Log in" in operator.post("/console/logout", page.form("/logout")).text
    assert {send(shop, "/console/audit", Cookie=cookie).status for _ in range(12)} == {303}


def test_a_login_leads_on_only_within_the_console(shop):
    for asked, given in [
        ("/console/why?user_id=u1", "/console/why?user_id=u1"),
        ("//shop.example/console", "/console"),
        ("https://shop.example", "/console"),
        ("/console/\r\nx", "/console/%0D%0Ax"),
    ]:
        assert log_in(shop, next=asked).headers["location"] == given


def test_wrong_tokens_are_limited_over_all_workers(shop, operator):
    try:
        page = Operator(shop).post("/console/login", {"name": "Night shift", "token": "wrong"})
        assert (page.wrong, page.form("/login")["name"]) == (["token"], "Night shift")
        assert "wrong" not in page.form("/login").values()
        assert [log_in(shop, token="no").status for _ in range(10)] == [422] * 9 + [429]
        refused = log_in(shop)
        assert (refused.status, refused.headers["set-cookie"]) == (429, None)
        assert 0 < int(refused.headers["retry-after"]) <= 300
        assert "Overview" in operator.get("/console").text
    finally:
        with closing(open_store(shop.state)) as store:
            store.memos.delete("attempts 127.0.0.1")


def test_a_session_ends_with_its_time_or_its_token(monkeypatch):
    monkeypatch.setenv("TRIMTAB_ADMIN_TOKEN", "first")
    with closing(open_store(None)) as store:
        known = sessions.Sessions(store, guard_from_environment()[0])
        cookie = f"a=b; {sessions.COOKIE}={known.log_in('Day shift', 'first', '')}"
        call = Call(0, "", caller=Caller("", {"cookie": cookie}))
        assert known.of(call).name == "Day shift"
        assert sessions.Sessions(store, Guard(None, b"second")).of(call) is None
        later = time.time() + sessions.SESSION_SECONDS + 1
        monkeypatch.setattr(time, "time", lambda: later)
        assert known.of(call) is None
    monkeypatch.setenv("TRIMTAB_READ_TOKEN", "first")
    with pytest.raises(InputError, match="TRIMTAB_READ_TOKEN"):
        guard_from_environment()


def test_the_read_only_token_sees_all_and_changes_nothing(shop, site):
    reader, last = Operator(shop).logged_in("Finance", "read"), site.audit(1)
    key = reader.get("/console").form("/logout")
    for path in ("/console", "/console/policies", "/console/audit"):
        assert [action for action, _ in reader.get(path).forms] == ["/console/logout"]
    for route in GUARDED:
        if route.method == "POST" and route.path not in HARMLESS:
            assert reader.post(example(route), key).status == 403
    typed = {"name": "x", "way": "ids", "ids": "i5", "amount": "1", "step": "quote"}
    quoted = reader.post("/console/book", reader.get("/console/book").form("/book") | typed)
    assert "cannot book" in quoted.text
    document = send(shop, "/openapi.json").json
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if operation["security"] and "403" in operation["responses"]:
                address, bearer = path.replace("{", "").replace("}", ""), "Bearer read"
                assert send(shop, address, {}, method.upper(), Authorization=bearer).status == 403
    with trimtab.Client(shop.url, timeout=60, admin_token="read") as client:
        assert (client.campaigns(), client.preview("price < 3").matched) == ([], 3)
        with pytest.raises(RequestError, match="read-only"):
            client.book("x", campaign(5))
    assert site.audit(1) == last
