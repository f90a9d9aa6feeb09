import json
import subprocess
import sys
import tomllib

import numpy as np
import polars as pl
import pytest
import torch
from msgspec.structs import replace
from typer.testing import CliRunner

import trimtab
from trimtab.cli import app
from trimtab.data.config import convert
from trimtab.data.log import LogReader
from trimtab.jobs.pareto import read_course
from trimtab.learning.pareto.judging import Judge
from trimtab.learning.pareto.ranker import scores_of
from trimtab.learning.pareto.result import examine, neglected
from trimtab.learning.pareto.settings import Balance, Settings
from trimtab.learning.pareto.trainer import Trainer
from trimtab.learning.training import Training

SIZE, REQUESTS = 5, 700
FILE = """
[data]
candidates = "log.csv"
columns = { item_id = "sku" }
derived = { minutes = "length / 60" }
[page]
slots = 3
exposure = "flat"
[objectives]
clicks = "clicked"
dwell = "dwell"
[features]
numbers = ["appeal", "minutes"]
labels = ["kind"]
[model]
width = 8
heads = 2
[training]
epochs = 3
batch_rows = 128
learning_rate = 0.01
[report]
users = ["region"]
content = ["kind", "minutes"]
"""


@pytest.fixture(scope="module")
def log():
    """Clicks follow `appeal`, and a click's dwell follows `length`."""
    random, count = np.random.default_rng(0), SIZE * REQUESTS
    request = np.arange(count) // SIZE
    appeal, length = random.uniform(0.05, 0.6, count), random.lognormal(4, 0.8, count)
    clicked = random.random(count) < appeal
    return pl.DataFrame(
        {
            "request_id": [f"r{n}" for n in request],
            "user_id": [f"u{n % 30}" for n in request],
            "region": ["<b>north</b>" if n % 2 else "south" for n in request],
            "timestamp": 1.7e9 + 60.0 * request,
            "sku": [f"i{n}" for _ in range(REQUESTS) for n in random.permutation(40)[:SIZE]],
            "position": np.arange(count) % SIZE + 1,
            "kind": np.where(length > 60, "video", "article"),
            "appeal": np.where(random.random(count) < 0.02, np.nan, appeal),
            "length": length,
            "clicked": clicked.astype(int),
            "dwell": clicked * length * random.uniform(0.5, 1.5, count),
        }
    ).fill_nan(None)


def file_with(log, **sections):
    file = tomllib.loads(FILE)
    file["data"]["candidates"] = log
    return file | {name: file.get(name, {}) | keys for name, keys in sections.items()}


def course_of(log, **sections):
    settings = convert(file_with(log, **sections), Settings)
    return read_course(LogReader(settings.data), settings, "test", 0)


def trained(course, settings, balance=None, epochs=3, checkpoints=None):
    settings = replace(settings, balance=balance or Balance())
    trainer = Trainer(course, settings, Training(epochs=epochs, checkpoints=checkpoints))
    curve = trainer.fit()
    return trainer.ranker, curve


@pytest.fixture(scope="module")
def run(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pareto")
    log.write_csv(folder / "log.csv")
    (folder / "pareto.toml").write_text(FILE)
    done = CliRunner().invoke(app, ["pareto", f"{folder}/pareto.toml", "--out", str(folder)])
    assert done.exit_code == 0, (done.output, done.exception)
    assert "Better than a random order on every objective (observed)" in done.output
    return folder


def test_the_policy_ranks_as_pytorch_does_in_any_order_and_earns_what_is_reported(log, run):
    course, settings = course_of(run / "log.csv")
    ranker, curve = trained(course, settings, checkpoints=run / "checkpoints")
    assert curve.resumed == 3
    held = course.held_out
    columns = {
        name: held.columns.text(name).strings().tolist() for name in ("request_id", "item_id")
    }
    scores = scores_of(ranker.outputs(held.inputs, held.batch.offsets))
    wanted = pl.DataFrame(columns | {"score": scores}).sort("score", descending=True)
    wanted = wanted.group_by("request_id").head(3).sort("request_id", "score")
    later = log.filter(pl.col("request_id").is_in(columns["request_id"]))
    for seed in (1, 2):
        shuffled = later.drop("clicked", "dwell", "position").sample(
            len(later), shuffle=True, seed=seed
        )
        pages = trimtab.rank(run, shuffled).sort("request_id", "score")
        assert pages["item_id"].to_list() == wanted["item_id"].to_list()
        assert pages["score"].to_numpy() == pytest.approx(wanted["score"].to_numpy(), rel=1e-4)
    shown = pages.join(later, left_on=["request_id", "item_id"], right_on=["request_id", "sku"])
    orders = json.loads((run / "result.json").read_text())["orders"]
    requests = later["request_id"].n_unique()
    for order, rows, share in [
        ("this policy", shown, 1),
        ("the logged order", later.filter(pl.col("position") <= 3), 1),
        ("a random order", later, 3 / SIZE),
    ]:
        reported = orders[order]["means"]["dwell"]["value"]
        assert reported == pytest.approx(share * rows["dwell"].sum() / requests)


def test_the_server_ranks_strangers_and_gaps_without_pytorch(run):
    candidates = {
        "item_id": ["never seen", "i1", "nor this", "i2"],
        "appeal": [0.6, 0.05, None, 0.1],
        "length": [300, 10, 50, 20],
        "kind": ["video", "article", "podcast", None],
    }
    script = f"""
import json, sys, trimtab
with trimtab.Engine(sys.argv[1]) as engine:
    pages = [engine.rank(f"r{{u}}", {candidates}, user_id=u) for u in ("stranger", None, "u1")]
    alone = engine.rank("alone", {{k: v[:1] for k, v in {candidates}.items()}})
print(json.dumps([[p.items, p.scores] for p in [*pages, alone]] + ["torch" in sys.modules]))
"""
    done = subprocess.run([sys.executable, "-c", script, run / "policy"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    stranger, anonymous, known, alone, used_torch = json.loads(done.stdout)
    assert not used_torch
    assert stranger == anonymous != known
    assert stranger[0][:2] == ["never seen", "nor this"]
    assert alone[1] == pytest.approx(stranger[1][:1], rel=1e-5)
    table = pl.DataFrame(candidates).rename({"item_id": "sku"})
    offline = trimtab.rank(run, table.with_columns(request_id=pl.lit("r"), user_id=pl.lit("u1")))
    assert known == [offline["item_id"].to_list(), pytest.approx(offline["score"].to_list())]


def test_the_policy_names_no_user(run):
    stored = (run / "policy" / "policy.json").read_text()
    assert '"i1"' in stored
    assert '"u1"' not in stored


def test_the_report_has_weights_by_user_group_and_content_type(run):
    result, page = json.loads((run / "result.json").read_text()), (run / "report.html").read_text()
    assert list(result["user_groups"]) == ["rows in the user's history", "region"]
    for groups in (result["user_groups"] | result["content_groups"]).values():
        rows, weights = zip(
            *((g["rows"], g["weights"]["dwell"]["value"]) for g in groups), strict=True
        )
        assert np.average(weights, weights=rows) == pytest.approx(result["weights"]["dwell"])
    assert len(result["content_groups"]["minutes"]) == 4
    kinds = {g["label"]: g["weights"]["dwell"]["value"] for g in result["content_groups"]["kind"]}
    assert kinds["article"] > kinds["video"] + 0.1  # their dwell has the smaller gradients
    policy = result["orders"]["this policy"]
    volume = policy["hypervolume"]
    assert volume["value"] == pytest.approx(np.prod([x["value"] for x in policy["lifts"].values()]))
    assert volume["low"] < volume["value"] < volume["high"]
    assert "&lt;b&gt;north" in page
    assert "<b>north" not in page


def test_each_method_keeps_its_weights_and_a_single_objective_wins_its_own(log):
    course, settings = course_of(log)

    def found(*balance, **keys):
        ranker, _ = trained(course, settings, Balance(*balance, **keys), epochs=2)
        return examine(ranker, course, settings, 0)

    clicks, dwell = found("fixed", {"clicks": 2}), found("fixed", {"dwell": 1})
    assert clicks.weights == {"clicks": 1, "dwell": 0}
    for name, own, other in ("clicks", clicks, dwell), ("dwell", dwell, clicks):
        lifts = [each.orders["this policy"].lifts[name].value for each in (own, other)]
        assert lifts[0] > lifts[1] + 0.03
    assert found("mgda").weights["dwell"] < 0.4  # its gradients are the larger
    (note,) = neglected(clicks, settings)  # as if PAPERec had chosen these weights
    assert "floors = { dwell" in note
    assert found("pe-ltr", floors={"dwell": 0.9}).weights["dwell"] >= 0.9 - 1e-6


def test_a_resumed_run_ends_as_an_unbroken_one(log, tmp_path):
    course, settings = course_of(log.head(1000))
    trained(course, settings, epochs=1, checkpoints=tmp_path)
    resumed, curve = trained(course, settings, epochs=3, checkpoints=tmp_path)
    unbroken, whole = trained(course, settings)
    assert (curve.resumed, curve.losses) == (1, whole.losses)
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("split", ["time", "user"])
def test_held_out_outcomes_reach_neither_the_model_nor_its_history(log, split):
    course, _ = course_of(log, data={"split": split})
    held = pl.col("request_id").is_in(course.held_out.batch.request_ids.strings().tolist())
    other, _ = course_of(log.with_columns(pl.col("dwell") + 99 * held), data={"split": split})
    assert (course.held_out.rates != other.held_out.rates).any()
    for part in (lambda c: vars(c.fitting.rows), lambda c: c.features.reader.state_dict()):
        torch.testing.assert_close(part(course), part(other), rtol=0, atol=0)


def test_a_row_sees_no_history_from_its_own_request_or_later(log):
    changed = log.with_columns(pl.col("clicked") * (pl.int_range(pl.len()) // SIZE != 200))
    features = [course_of(each)[0].features for each in (log, changed)]
    before, after = (
        torch.sinh(f.numbers * f.reader.deviations + f.reader.means) * f.reader.units
        for f in features
    )
    differs = ~torch.isclose(before, after, rtol=1e-4, atol=1e-4).all(1)
    assert not differs[100 : 201 * SIZE].any()  # the very first rows are clipped
    assert differs[201 * SIZE :].any()


def test_three_objectives_from_events_without_users_or_positions(log):
    events = log.filter(pl.col("clicked") == 1).select(
        "request_id", "sku", "timestamp", type=pl.lit("click"), value="dwell"
    )
    course, settings = course_of(
        log.drop("user_id", "position", "clicked", "dwell"),
        data={"events": events, "window": "1h", "outcomes": "all"},
        objectives={"clicks": "click", "dwell": "click_value", "long": "click_value > 60"},
    )
    # The last hour before the holdout is 60 requests, whose events might still have been coming.
    assert course.fitting.sizes.sum() + course.stopping.sizes.sum() == (490 - 60) * SIZE
    ranker, _ = trained(course, settings, Balance(floors={"long": 0.3}), epochs=2)
    found = examine(ranker, course, settings, 0)
    assert found.weights["long"] >= 0.3
    assert found.orders["this policy"].hypervolume.low > 0


def test_candidates_that_cannot_be_judged_are_noted(log):
    shown = pl.when(pl.col("position") <= 3).then(pl.col("position", "clicked", "dwell"))
    notes = course_of(log.with_columns(shown))[0].notes
    assert any(note.startswith("40% of the held-out candidates") for note in notes)


def test_outcomes_are_reweighted_by_exposure(log):
    course, settings = course_of(log, page={"exposure": "log", "slots": SIZE})
    held = course.held_out
    totals = Judge(held.batch, held.rates, settings.page).totals(-held.positions).sum(axis=0)
    assert totals == pytest.approx([held.columns.number(n).sum() for n in ("clicked", "dwell")])


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"features": {"numbers": ["dwell"]}}, "'dwell' is read by a target"),
        ({"features": {"numbers": ["position"]}}, "comes from the logged ranking"),
        ({"objectives": {"dwell": "dwell + gap"}}, "no column 'gap'"),
        ({"objectives": {"dwell": "dwell +"}}, "objectives.dwell"),
        ({"objectives": {"dwell": "-dwell"}}, "is negative"),
        ({"objectives": {"rare": "dwell > 1e9"}}, "objectives.rare: 0 rows"),
        ({"balance": {"method": "pe-ltr"}}, "needs a least weight"),
        ({"balance": {"floors": {"clicks": 0.6, "dwell": 0.6}}}, "add up to 1.2"),
        ({"balance": {"floors": {"click": 0.6}}}, "Did you mean 'clicks'"),
        ({"balance": {"weights": {"clicks": 1}}}, "for the method fixed"),
        ({"balance": {"method": "fixed", "weights": {"clicks": 0}}}, "must be above 0"),
        ({"model": {"heads": 3}}, "not a multiple"),
        ({"data": {"holdout": 0}}, "data.holdout"),
        ({"training": {"delay": "30d"}}, "smaller holdout or delay"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(log, tmp_path, sections, message):
    with pytest.raises(trimtab.InputError, match=message):
        trimtab.pareto(file_with(log, **sections), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_dwell_that_is_empty_without_a_click_is_refused(log):
    with pytest.raises(trimtab.InputError, match=r"objectives.dwell.*coalesce"):
        trimtab.pareto(file_with(log.with_columns(pl.col("dwell").replace(0, None))))
