"""Two windows, sampled negatives and up-weighted segments, on logs whose true rates are known."""

import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import trimtab
from trimtab import InputError
from trimtab.data.columns import Columns
from trimtab.formula import evaluate, parse
from trimtab.prediction.calibration import Correction
from trimtab.prediction.predictor import Observed
from trimtab.prediction.predictors import either_window

DAY, ROWS = 86_400, 30_000
RANDOM = np.random.default_rng(0)
LOG = pl.DataFrame(
    {
        "request_id": np.arange(ROWS),
        "item_id": "i",
        "timestamp": 1_700_000_000 + np.arange(ROWS) * 20 * DAY / ROWS,
        "dear": RANDOM.integers(2, size=ROWS),
    }
)
ASKED = pl.DataFrame({"request_id": "r", "item_id": ["a", "b"], "dear": [0, 1]})
SETTINGS = {
    "data": {"outcomes": "all", "window": "7d"},
    "features": {"numbers": ["dear"], "history": False},
    "training": {"folds": 1, "warmup": 0.5},
}
CONVERSION = {"outcome": "order > 0", "given": "click > 0", "early": "1d"}


def predicted(result, name):
    return trimtab.predict(result.model, ASKED).sort("dear")[name].to_list()


@pytest.fixture(scope="module")
def events():
    """Half the rows are clicked, and a tenth of those convert at once. Of the others, a fifth of
    the dear convert late, and a fiftieth of the cheap. The events end with the log."""
    random = np.random.default_rng(1)
    clicks = LOG.filter(random.random(ROWS) < 0.5)
    early = random.random(len(clicks)) < 0.1
    late = random.random(len(clicks)) < np.where(clicks["dear"], 0.2, 0.02)
    delays = np.where(early, 600, random.uniform(1.01, 7, len(clicks)) * DAY)
    orders = clicks.with_columns(pl.col("timestamp") + delays).filter(early | late)
    both = pl.concat(
        [clicks.with_columns(type=pl.lit("click")), orders.with_columns(type=pl.lit("order"))]
    )
    return both.filter(pl.col("timestamp") <= LOG["timestamp"].max()).drop("dear")


def test_the_windows_combine_as_conditional_chances():
    assert either_window(np.array([0.1]), np.array([0.2])) == pytest.approx([0.28])


def test_an_immature_click_is_never_a_negative(events, tmp_path):
    targets = {"pclick": "click > 0", "pcvr": CONVERSION}
    result = trimtab.train(SETTINGS | {"targets": targets}, tmp_path, candidates=LOG, events=events)
    assert predicted(result, "pcvr") == pytest.approx([0.118, 0.28], abs=0.012)
    assert predicted(result, "pclick") == pytest.approx([0.5, 0.5], abs=0.012)
    assert trimtab.predict(tmp_path, ASKED).equals(trimtab.predict(result.model, ASKED))

    scored, end = result.scored, events["timestamp"].max()
    assert (scored["order"].is_null() == (scored["timestamp"] > end - 7 * DAY)).all()
    assert not scored["click"].null_count()
    judged = result.targets["pcvr"]
    assert judged.rates.rows == len(scored.drop_nulls("order").filter(pl.col("click") > 0))
    assert judged.rates.observed == pytest.approx((0.118 + 0.28) / 2, abs=0.015)

    observed = parse(tomllib.loads(result.goals)["metrics"]["pcvr_sum"]["observed"])
    rows = Columns.of({"click": np.array([0, 1]), "order": np.full(2, np.nan)})
    assert np.isnan(evaluate(observed, rows)).all()

    plain = {"pcvr": CONVERSION | {"early": None}}
    naive = trimtab.train(SETTINGS | {"targets": plain}, candidates=LOG, events=events)
    assert predicted(naive, "pcvr")[1] < 0.26


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"early": "7d"}, "targets.pcvr.early: must be shorter"),
        ({"outcome": "order * 2"}, "yes-or-no"),
        ({"negatives": 0.5}, "sampled"),
    ],
)
def test_windows_that_cannot_work_are_refused(change, message, events):
    with pytest.raises(InputError, match=message):
        trimtab.train(
            SETTINGS | {"targets": {"pcvr": CONVERSION | change}}, candidates=LOG, events=events
        )


def test_a_stretch_with_no_settled_row_is_scored_but_not_judged(events):
    settings = SETTINGS | {"targets": {"pcvr": CONVERSION}, "training": {"warmup": 0.9, "folds": 1}}
    result = trimtab.train(settings, candidates=LOG, events=events)
    assert result.targets["pcvr"].rates.rows == 0
    assert result.scored["pcvr"].count() == ROWS / 10


def test_a_log_too_short_for_the_late_window_says_so(events):
    settings = SETTINGS | {"targets": {"pcvr": CONVERSION}, "training": {"warmup": 0.2}}
    with pytest.raises(InputError, match="0 late outcomes"):
        trimtab.train(settings, candidates=LOG, events=events)


@pytest.mark.parametrize("worth", [1, 3])
def test_sampled_negatives_are_corrected_for(worth):
    """Half of a log that kept a tenth of its negatives is a rate of 1/11."""
    happened = np.random.default_rng(2).random(ROWS) < np.where(LOG["dear"], 0.5, 0.2)
    settings = SETTINGS | {"targets": {"p": {"outcome": "got", "negatives": 0.1}}}
    result = trimtab.train(settings, candidates=LOG.with_columns(got=happened * worth))
    assert predicted(result, "p") == pytest.approx([worth / 41, worth / 11], rel=0.08)
    assert "observed" not in result.goals
    assert result.targets["p"].calibration.value == pytest.approx(1, abs=0.05)


def test_calibration_is_restored_in_and_beside_an_upweighted_segment():
    """One tree is too few to tell the segment, so its weight drags every row up."""
    happened = np.random.default_rng(3).random(ROWS) < np.where(LOG["dear"], 0.3, 0.05)
    training = SETTINGS["training"] | {"trees": 1, "upweight": {"dear == 1": 20}}
    settings = SETTINGS | {"targets": {"p": "got"}, "training": training}
    result = trimtab.train(settings, candidates=LOG.with_columns(got=happened * 1))
    assert predicted(result, "p") == pytest.approx([0.05, 0.3], rel=0.07)
    raw = result.model.predictors.learnt.trees["p"].booster.predict(np.zeros((1, 1)))
    assert raw > 0.2
    assert list(result.targets["p"].segments["dear == 1"]) == ["0", "1"]


def test_an_overconfident_predictor_is_tempered():
    random = np.random.default_rng(4)
    truth = random.uniform(0.02, 0.6, ROWS)
    observed = Observed((random.random(ROWS) < truth) * 1.0, np.ones(ROWS))
    logits = 2 * logit(truth) + 1
    correction = Correction.fit(logits, observed, np.ones(ROWS), {}, np.arange(ROWS), True)
    assert expit(correction.applied(logits, {})) == pytest.approx(truth, abs=0.015)


def test_a_model_of_format_1_predicts_as_it_did():
    rows = pl.DataFrame(
        {"request_id": "r", "user_id": "1", "item_id": ["1", "2", "3"], "appeal": [0.1, 0.5, 0.9]}
    )
    scored = trimtab.predict(Path(__file__).with_name("model_format_1"), rows).sort("appeal")
    assert scored["pclick"].to_list() == pytest.approx([0.4520246284, 0.4520246284, 0.4938294687])
