import pytest

from trimtab.data.config import convert
from trimtab.errors import FieldError
from trimtab.formula import parse
from trimtab.serving.console import conditions, terms
from trimtab.serving.console.forms import Form
from trimtab.traffic.campaign import Campaign

BASE = {"items": "is_new == 1", "goal": {"metric": "clicks", "total": 5}, "start": 0, "end": 86_400}


@pytest.mark.parametrize(
    ("items", "way"),
    [
        ("is_new == 1", "attributes"),
        ('category in ["a b", "c"] and price <= 2.5 and has(tags, "sale")', "attributes"),
        ('`unit name` != "say ""hi"", twice"', "attributes"),
        ('item_id in ["007", "7"]', "ids"),
        ('item_id in ["a,b", "c"]', "formula"),
        ("item_id == 7", "formula"),
        ("a >= 1 and b >= 1 and c >= 1 and d >= 1", "formula"),
        ("is_new == 1 or price < 5", "formula"),
    ],
)
def test_items_come_back_from_the_simplest_fields_that_can_say_them(items, way):
    fields = conditions.item_fields(items)
    assert fields["way"] == way
    assert parse(conditions.read_items(Form.of(fields))) == parse(items)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"goal": {"metric": "gmv", "lift": -0.07, "kind": "cap", "per": "item"}, "holdout": 0.145},
        {"goal": {"metric": "orders", "share": 0.29, "kind": "target"}, "stop_loss": False},
        {"keep": [], "scenes": ["home page", "search"], "audience": 'country == "NO"'},
        {"keep": ["gmv >= 0.993 * baseline", "clicks >= 0.9 * baseline by category"]},
        {"keep": ["clicks >= 0.1"], "timezone": "Asia/Kathmandu", "priority": -4},
    ],
)
def test_a_campaign_comes_back_from_its_fields(keys):
    campaign = convert(BASE | keys, Campaign)
    fields = terms.fields_of(campaign)
    again = terms.read_campaign(Form.of(fields), None, 0)
    assert (terms.fields_of(again), again.period) == (fields, campaign.period)
    assert (again.goal, again.keep, again.holdout) == (
        campaign.goal,
        campaign.keep,
        campaign.holdout,
    )
    assert terms.read_campaign(Form.of(fields), campaign, 0) == campaign


def test_another_time_zone_keeps_the_times_as_they_are_typed():
    campaign = convert(BASE | {"start": 36_000}, Campaign)
    form = Form.of(terms.fields_of(campaign) | {"timezone": "Asia/Tokyo"})
    assert terms.read_campaign(form, campaign, 0).period == (3_600, 86_400 - 9 * 3_600)


def test_numbers_are_read_as_people_type_them_or_not_at_all():
    for typed, value in {"50,000": 5e4, "1 250 000.5": 1_250_000.5, " 2.5 %": 2.5}.items():
        assert Form.of({"n": typed}).number("n") == value
    for typed in ("", "1,5", "0,500", "nan", "1e999", "5 apples"):
        with pytest.raises(FieldError, match=r"^n: "):
            Form.of({"n": typed}).number("n")


def test_an_upload_arrives_byte_for_byte():
    content = bytes(range(256)) + "a\r\nb\n\r--\n".encode("utf-16")
    head = b'--x\r\nContent-Disposition: form-data; name="f"; filename="../v\xc3\xa5r.csv"\r\n\r\n'
    form = Form.from_body(head + content + b"\r\n--x--\r\n", "multipart/form-data; boundary=x")
    with form.uploaded("f") as path:
        assert (path.name, path.read_bytes()) == ("_._vår.csv", content)
    assert not path.parent.exists()
    assert Form.from_body(b"\xff--", "multipart/form-data") == Form()
