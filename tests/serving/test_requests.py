"""What callers get from a running server, for good requests and bad ones."""

import json
import socket
from urllib.parse import urlsplit

import jsonschema
import pytest
from openapi_spec_validator import validate

from tests.serving.support import CANDIDATES, PAGE, click, metric, ranking, send
from trimtab.serving.messages import MAX_BODY_BYTES


def changed(**columns):
    return ranking(candidates=CANDIDATES | columns)


ROWS = [dict(zip(CANDIDATES, row, strict=True)) for row in zip(*CANDIDATES.values(), strict=True)]
NAN = float("nan")
BAD_RANKINGS = [
    (b"", 400, "body"),
    (b'{"request_id": "r", ', 400, "body"),
    (b"request_id=r", 400, "body"),
    (b'{"request_id": "r\xff"}', 400, "request_id"),
    (b'{"request_id": "r", "candidates": {"pctr": ' + b"[" * 100_000, 422, "candidates"),
    ([], 422, "body"),
    ({"candidates": CANDIDATES}, 422, "request_id"),
    (ranking(""), 422, "request_id"),
    (ranking(userid="u"), 422, "userid"),
    (ranking(timestamp="noon"), 422, "timestamp"),
    (ranking(timestamp=4e9), 422, "timestamp"),
    (ranking(context={"hour": 1, "place": {}}), 422, "context.place"),
    (changed(pcvr=[0.1, NAN, 0.1, 0.1]), 422, "candidates.pcvr[1]"),
    (changed(pcvr=[0.1, 0.1, {}, 0.1]), 422, "candidates.pcvr[2]"),
    (changed(pcvr=[0.1, 0.1, 0.1, "high"]), 422, "candidates.pcvr[3]"),
    (changed(pcvr=0.1), 422, "candidates.pcvr"),
    (changed(pcvr=[0.1]), 422, "candidates.pcvr"),
    (changed(item_id=["a", "b", "a", "d"]), 422, "candidates.item_id[2]"),
    (ranking(candidates={"item_id": ["a"], "pctr": [0.1]}), 422, "candidates.pcvr"),
    (ranking(candidates=[ROWS[0], ROWS[1] | {"pctr": -float("inf")}]), 422, "candidates[1].pctr"),
]
BAD_EVENTS = [
    (click("whole"), 422, "body"),
    ([click("whole"), click("x", type="clack")], 422, "[1].type"),
    ([click("whole"), click("x", value=NAN)], 422, "[1].value"),
    ([click("whole"), {"type": "click"}], 422, "[1].event_id"),
    ([click(number) for number in range(10_001)], 422, "body"),
]
BAD = [("/v1/rank", *case) for case in BAD_RANKINGS] + [("/v1/events", *c) for c in BAD_EVENTS]


@pytest.fixture(scope="module")
def document(server):
    return send(server, "/openapi.json").json


def check_documented(document, path, method, reply):
    response = document["paths"][path][method]["responses"][str(reply.status)]
    schema = response["content"][reply.headers["content-type"]]["schema"]
    jsonschema.validate(reply.json, schema | {"components": document["components"]})


@pytest.mark.parametrize("candidates", [CANDIDATES, ROWS])
@pytest.mark.parametrize("kind", [None, "application/json", "application/x-www-form-urlencoded"])
def test_a_page_is_the_best_scores_whatever_the_layout_or_content_type(server, candidates, kind):
    headers = {"Content-Type": kind} if kind else {}
    reply = send(server, "/v1/rank", ranking(7, candidates=candidates), **headers).json
    assert (reply["request_id"], reply["items"]) == ("7", PAGE)
    assert reply["scores"] == [0.25 * 0.75, 0.375 * 0.25, 0.125 * 0.5]
    assert "explanation" not in reply


@pytest.mark.parametrize("candidates", [[], {}, {"item_id": []}])
def test_no_candidates_give_an_empty_page(server, candidates):
    assert send(server, "/v1/rank", ranking(candidates=candidates)).json["items"] == []


def test_an_explanation_is_asked_for_in_the_body_or_the_query(server):
    reply = send(server, "/v1/rank", ranking(explain=True)).json
    assert list(map(sum, zip(*reply["explanation"].values(), strict=True))) == reply["scores"]
    assert send(server, "/v1/rank?explain=true", ranking()).json == reply
    assert send(server, "/v1/rank?explain=perhaps", ranking()).json["field"] == "explain"


@pytest.mark.parametrize(("path", "body", "status", "field"), BAD, ids=range(len(BAD)))
def test_bad_input_names_its_field(server, document, path, body, status, field):
    reply = send(server, path, body)
    assert (reply.status, reply.json["field"]) == (status, field)
    assert reply.json["error"].startswith(f"{field}: ")
    check_documented(document, path, "post", reply)


def test_events_are_taken_whole_and_counted_once(server):
    before = metric(server, "events_total", type="click")
    assert send(server, "/v1/events", [click("once"), click("x", type="clack")]).status == 422
    assert send(server, "/v1/events", [click("once")]).json == {"accepted": 1, "repeated": 0}
    assert send(server, "/v1/events", [click("once")]).json == {"accepted": 0, "repeated": 1}
    assert metric(server, "events_total", type="click") == before + 1


def test_wrong_paths_and_methods(server):
    missing, wrong = send(server, "/v1/rank/", b" " * 2**23), send(server, "/v1/rank")
    assert (missing.status, missing.json["field"]) == (404, "path")
    assert (wrong.status, wrong.json["field"], wrong.headers["allow"]) == (405, "method", "POST")
    assert send(server, "/healthz", method="HEAD").status == 200


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(MAX_BODY_BYTES, 200), (MAX_BODY_BYTES + 1, 413)])
def test_the_limit_on_bodies_is_exact(server, chunked, size, status):
    body = json.dumps(ranking()).encode().rjust(size)
    assert send(server, "/v1/rank", iter([body]) if chunked else body).status == status


def test_a_huge_body_is_refused_before_it_is_sent_and_a_stalled_one_holds_up_nobody(server):
    address = urlsplit(server.url)
    head = b"POST /v1/rank HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n{"
    callers = [socket.create_connection((address.hostname, address.port), 60) for _ in range(12)]
    for caller in callers[1:]:
        caller.sendall(head % 100)
    callers[0].sendall(head % 10**12)
    assert callers[0].recv(12) == b"HTTP/1.1 413"
    assert send(server, "/v1/rank", ranking()).json["items"] == PAGE
    for caller in callers:
        caller.close()


def test_only_the_servers_own_pages_may_post_from_a_browser(server):
    rebound = f"shop.test:{urlsplit(server.url).port}"
    for headers in [
        {"Origin": "https://shop.test"},
        {"Origin": "null"},
        {"Origin": "http://localhost:1"},
        {"Origin": f"http://{rebound}", "Host": rebound},
    ]:
        reply = send(server, "/v1/events", [click("forged")], **headers)
        assert (reply.status, reply.json["field"]) == (403, "Origin")
    assert send(server, "/v1/events", [click("forged")], Origin=server.url).json["accepted"] == 1


def test_the_openapi_document_is_valid_and_its_examples_work(server, document):
    validate(document)
    admin = {"Authorization": f"Bearer {server.admin_token}"}
    for path, operations in document["paths"].items():
        # Those of one campaign, of the programme and of recall are tried on servers of their own.
        apart = ("{name}", "programme", "directives", "pause", "recommend")
        is_elsewhere = any(part in path for part in apart)
        for method, operation in () if is_elsewhere else operations.items():
            media = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            body = None if method == "get" else media.get("example", {"unknown": 1})
            bare, known = send(server, path, body), send(server, path, body, **admin)
            assert (bare.status == 401) == bool(operation["security"])
            assert known.status == (200 if method == "get" or "example" in media else 422)
            for reply in (bare, known) if path != "/metrics" else ():
                check_documented(document, path, method, reply)


def test_two_workers_count_as_one_with_bounded_labels(server):
    def counts():
        return (
            metric(server, "requests_total", route="/v1/rank", status="200"),
            metric(server, "request_duration_seconds_count", route="/v1/rank"),
        )

    before, odd = counts(), 'a "scene"\n\\'
    [policy] = {send(server, "/v1/rank", ranking(scene=odd)).json["policy"] for _ in range(40)}
    assert counts() == (before[0] + 40, before[1] + 40)
    assert metric(server, "requests_total", scene=odd, policy=policy) == 40
    send(server, "/v1/rank", ranking(scene="long" * 100))
    send(server, "/unheard-of")
    assert metric(server, "requests_total", scene="other") == 1
    assert b"unheard" not in send(server, "/metrics").content
    assert (metric(server, "workers"), metric(server, "degraded")) == (2, 0)
