import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from trimtab import InputError
from trimtab.data.shop import ShopSpec, read_shop
from trimtab.formula import Fields

LINES = """Customer,Sku,When,Unit Price,Quantity,Title
1.0,a,2024-01-01 10:00,2,4,red mug
1.0,a,2024-01-01 10:00,2,4,red mug
1.0,a,2024-01-02 10:00,2,-1,red mug
1.0,b,2024-01-02 11:00,0,1,gift
1.0,b,2024-01-02 12:00,-5,1,debt
2.0,b,2024-01-03 10:00,6,1,blue mug
,b,2024-01-03 11:00,8,1,blue mug
,c,2024-01-03 11:00,9,1,plate
2.0,a,,3,1,red mug
"""
NAMES = {"user_id": "Customer", "item_id": "Sku", "timestamp": "When", "price": "Unit Price"}
VARIANTS = {
    "item_id": ["a", "a", "a", "a", "b", "free"],
    "price": [10, 30, 20, 1, 7, 0],
    "stock": [1, 5, None, 0, 0, 1],
}


@pytest.fixture
def lines(tmp_path):
    (path := tmp_path / "lines.csv").write_text(LINES)
    return path


def test_each_row_is_kept_or_counted_under_one_rule(lines):
    shop = read_shop(ShopSpec(lines, columns=NAMES), item_fields=Fields(texts={"Title": None}))
    dropped = {"repeats": 1, "returns": 1, "bad_prices": 2, "missing_users": 2, "missing_times": 1}
    assert {rule: n for rule, n in shop.counts.items() if n} == {"rows": 9, "events": 2, **dropped}
    assert len(shop.notes) == len(dropped)
    assert shop.events.select("user_id", "item_id", "type", "value", "net_value").rows() == [
        ("1", "a", "order", 8, 6),
        ("2", "b", "order", 6, 6),
    ]
    assert shop.catalogue.table.select("item_id", "price", "Title").rows() == [
        ("a", 2.5, "red mug"),
        ("b", 7, "blue mug"),
        ("c", 9, "plate"),
    ]


def test_the_order_of_rows_changes_nothing(lines):
    frame = pl.read_csv(lines)
    first, second = (read_shop(ShopSpec(f, columns=NAMES)) for f in (frame, frame.reverse()))
    assert_frame_equal(first.events, second.events)


def test_types_returns_and_a_filter_may_be_the_shops_own():
    events = {
        "user_id": [1] * 6,
        "item_id": ["a", "a", "b", "b", "postage", None],
        "type": ["View", "Buy", "Buy", "Refund", "Buy", "search"],
    }
    spec = ShopSpec(events, types={"view": "click", "buy": "order"}, filter='item_id != "postage"')
    shop = read_shop(spec)
    assert shop.actions["type"].to_list() == ["click", "order", "order"]
    assert (len(shop.events), shop.counts["returns"], shop.counts["filtered"]) == (4, 1, 1)
    assert read_shop(ShopSpec(events, returns='item_id == "a"')).counts["returns"] == 3


def test_a_bot_is_left_out_whole():
    count = 100_000
    events = {
        "user_id": np.append(np.zeros(count, int), [1, 2]),
        "item_id": np.arange(count + 2) % 50,
        "timestamp": 1.7e9 + np.arange(count + 2),
    }
    shop = read_shop(ShopSpec(pl.DataFrame(events)))
    assert (shop.counts["bots"], shop.counts["bot_events"]) == (1, count)
    assert list(shop.users) == ["1", "2"]


@pytest.mark.parametrize(
    ("choice", "price"), [("lowest", 10), ("highest", 30), ("mean", 20), ("popular", 20)]
)
def test_variants_in_stock_price_an_item_and_a_single_one_always_does(choice, price):
    events = {"user_id": [1, 2, 3, 3, 3], "item_id": ["a", "a", "a", "free", "gone"]}
    events["price"] = [20, 20, 30, 1, 1]
    shop = read_shop(ShopSpec(events, VARIANTS, variant_price=choice))
    assert shop.catalogue.table.drop("category").rows() == [("a", price, True), ("b", 7, False)]
    counted = "unknown_items", "bad_item_prices", "variant_items"
    assert [shop.counts[rule] for rule in counted] == [2, 1, 1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"items": {"item_id": ["A"]}}, "spell IDs alike"),
        ({"columns": {"price": "cost"}}, "no column 'cost'"),
        ({"filter": "user_id =="}, "data.filter"),
        ({"items": VARIANTS, "variant_price": "popular"}, "needs a column 'sales'"),
    ],
)
def test_bad_input_names_its_cause(settings, message):
    with pytest.raises(InputError, match=message):
        read_shop(ShopSpec({"user_id": [1], "item_id": ["a"]}, **settings))


def test_online_retail_as_it_is():
    folder = Path(os.environ.get("TRIMTAB_DATA", ""), "online_retail")
    if not folder.is_dir():
        pytest.skip("needs Online Retail under TRIMTAB_DATA")
    names = {"user_id": "CustomerID", "item_id": "StockCode", "price": "UnitPrice"}
    shop = read_shop(ShopSpec(folder, columns=names | {"timestamp": "InvoiceDate"}))
    assert sum(shop.counts.values()) == 2 * shop.counts["rows"] == 2 * 541_909
    assert "17850" in shop.users
    assert (shop.events["value"] > 0).all()
