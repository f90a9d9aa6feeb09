import runpy
from pathlib import Path

import polars as pl

ROOT = Path(__file__).parents[2]


def test_all_are_exported_and_the_uncorrected_policy_beats_chance(tmp_path, public_data):
    (packed,) = public_data("kuairand_pure").glob("log_standard_*")
    log = pl.read_csv(packed).filter(pl.col("video_id") < 500)
    log.write_csv(tmp_path / packed.stem)
    example = runpy.run_path(str(ROOT / "examples/kuairand_agents/run.py"))
    rates = example["run"](tmp_path, tmp_path / "run")
    assert rates["uncorrected"].interval()[0] > example["DEPTH"] / 500
    for name in ("reinforce", "uncorrected", "tpgr"):
        assert (tmp_path / "run" / name / "recall/recall.json").is_file()
