import runpy
from pathlib import Path

import polars as pl

ROOT = Path(__file__).parents[2]


def test_it_tells_promising_steps_from_poor_ones(tmp_path, public_data):
    (packed,) = public_data("kuairand_pure").glob("log_standard_*")
    pl.read_csv(packed).filter(pl.col("user_id") < 3_000).write_csv(tmp_path / packed.stem)
    example = runpy.run_path(str(ROOT / "examples/kuairand_agents/choices.py"))
    report = example["run"](tmp_path, tmp_path / "run")
    *_, least, most = report["checks"]["One step from each real state"]
    assert most["other"] > 2 * least["other"]
    assert (tmp_path / "run/user_model/policy").is_dir()
