from pathlib import Path

import polars as pl

import trimtab

SETTINGS = Path(__file__).parents[2] / "examples/online_retail/shop.toml"


def test_from_the_publishers_file_to_pages_that_beat_popularity(tmp_path, public_data):
    lines = pl.read_csv(public_data("online_retail") / "online_retail.csv.gz", infer_schema=False)
    abroad = lines.filter(pl.col("Country").is_in(["France", "Germany"]))
    result = trimtab.build(SETTINGS, tmp_path, events=abroad)
    assert result.pages.leads["popularity"].hit_rate.low > 0
    assert result.counts["returns"] > 0
    pages = trimtab.recommend(
        tmp_path, pl.DataFrame({"user_id": ["12583"], "anchor_id": ["22728"]})
    )
    assert len(set(pages["item_id"]) - {"22728", "POST"}) == 10
