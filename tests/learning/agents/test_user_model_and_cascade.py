from itertools import permutations

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from scipy.special import softmax

import trimtab
from tests.engine.campaigns.shop import START, campaign, impressions
from tests.learning.agents.logs import events_of
from trimtab.data.episodes import World
from trimtab.errors import InputError
from trimtab.learning.agents.cascade_networks import SlateScores, cascade
from trimtab.learning.agents.course import Course
from trimtab.learning.agents.kinds import ENVIRONMENTS
from trimtab.learning.simulators.user_model import inner_value
from trimtab.learning.training import Training
from trimtab.simulation.slates.environment import Offer, OneUser, Response, SlateEnvironment
from trimtab.simulation.slates.rollouts import rollouts

BAIT = np.array([0, 1, 1, 0, 0, 0, 0])
FLAVOUR = np.array([0, 1, -1, 1, -1, 1, -1], np.float32)
SMALL = {"hidden": 16, "epochs": 4, "batch": 128, "learning_rate": 0.01}


class Bait(SlateEnvironment):
    """Two of six items are tempting, and drive users away. Users like the flavour they last had."""

    leaving = 0.6

    def __init__(self, settings):
        ids = tuple("abcdef")
        super().__init__(World(ids, FLAVOUR[:, None], (), ("flavour",), 6, 2, 2), settings)

    def begin(self, rows):
        pass

    def offer(self):
        items = self.np_random.permuted(np.tile(np.arange(1, 7), (self.num_envs, 1)), axis=1)
        return Offer(np.zeros((self.num_envs, 0), np.float32), items, FLAVOUR[items, None])

    @staticmethod
    def chances(seen, slates):
        items = seen.shown(slates)
        appeal = 2.5 * BAIT[items] + FLAVOUR[items] * FLAVOUR[seen.recent[:, :1]] - [0.5, 1]
        return softmax(np.pad(np.where(items, appeal, -np.inf), ((0, 0), (1, 0))), axis=1)

    def respond(self, slates):
        taken = self.np_random.multinomial(1, self.chances(self.seen, slates))[:, 1:] > 0
        baited = (taken * BAIT[self.seen.shown(slates)]).any(axis=1)
        leaves = self.np_random.random(self.num_envs) < np.where(baited, self.leaving, 0.05)
        return Response(taken, taken * 1.0, leaves)


class Harmless(Bait):
    leaving = 0.0


@pytest.fixture(scope="module")
def file():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ENVIRONMENTS, "bait", Bait)
        yield {"environment": {"kind": "bait", "logged": 1500, "longest": 30}}


@pytest.fixture(scope="module")
def run(file, tmp_path_factory):
    own = SMALL | {"encoder": "lstm", "practice_epochs": 4, "live_epochs": 0}
    out = tmp_path_factory.mktemp("cascade")
    agents = {"cascade": own, "user_model": SMALL | {"regulariser": "squared"}}
    return trimtab.agent.train(file | {"agents": agents, "page": {"slots": 2}}, out), out


def held_out_steps(trained, count=2000):
    log = trained.course.held_out
    steps = np.arange(min(count, len(log.reward)))
    return log.observe(steps), log.steps.slate[steps]


def bait_shown(agent, seen):
    return BAIT[seen.shown(agent.act(seen))].mean()


@pytest.mark.parametrize("eta", [0.5, 1, 3])
def test_the_inner_maximum_under_the_entropy_is_logsumexp(eta):
    random = np.random.default_rng(0)
    rewards, others = torch.tensor(random.normal(size=4)), random.dirichlet(np.ones(4), 5000)
    best = inner_value(rewards, (eta * rewards).softmax(0), "entropy", eta)
    assert best == pytest.approx((eta * rewards).logsumexp(0) / eta)
    assert inner_value(rewards, torch.tensor(others), "entropy", eta).max() < best


@pytest.mark.parametrize("seed", range(5))
def test_exact_tables_give_the_slate_of_brute_force(seed):
    slates = list(permutations(range(5), 3))
    worth = dict(zip(map(frozenset, slates), np.random.default_rng(seed).random(60), strict=True))

    def stage(slot, marks):
        above = set(np.flatnonzero(marks[0]))
        return torch.tensor(
            [[max((v for s, v in worth.items() if above | {a} <= s), default=9) for a in range(5)]]
        )

    found = cascade(stage, torch.ones(1, 5, dtype=bool), 3)[0]
    assert frozenset(found[0].tolist()) == max(worth, key=worth.get)


def test_slots_beyond_the_candidates_stay_empty():
    values, offered = torch.tensor([[1.0, 2, 3]]), torch.tensor([[True, True, False]])
    assert cascade(lambda *_: values, offered, 3)[0].tolist() == [[1, 0, -1]]


@pytest.mark.parametrize("name", ["cascade", "user_model"])
def test_each_encoder_and_regulariser_learns_the_true_choices(run, name):
    seen, slates = held_out_steps(run[0])
    truth = Bait.chances(seen, slates)
    forgetful = Bait.chances(seen._replace(recent=0 * seen.recent), slates)
    error = np.abs(run[0].agents[name].chances(seen, slates) - truth).mean()
    assert error < 0.4 * np.abs(forgetful - truth).mean()


def test_the_squared_regulariser_has_its_own_rewards(run):
    """At its optimum, r = 2·(φ − φ_nothing), where the entropy's are logits."""
    agent = run[0].agents["user_model"]
    shown = agent.choices(run[0].course.held_out).shown
    with torch.no_grad():
        rewards, logits = agent.reward.options(shown), agent.generator.options(shown)
    optimum = 2 * (logits.softmax(1) - logits.softmax(1)[:, :1])
    assert (rewards - optimum).abs().mean() < 0.5 * (logits - optimum).abs().mean()


def test_the_cascade_shuns_the_bait_that_greed_shows(run):
    trained, (seen, _) = run[0], held_out_steps(run[0])
    ours, greedy = trained.agents["cascade"], trained.agents["user_model"]
    assert bait_shown(ours, seen) < 0.02
    assert bait_shown(greedy, seen) > 0.7
    ours, greedy = (rollouts(trained.course.environment, a, 256, 1).totals for a in (ours, greedy))
    assert ours.mean() > 3 * greedy.mean()


def test_live_feedback_corrects_what_practice_taught(file):
    own = SMALL | {"practice_epochs": 2, "live_epochs": 6, "live_rate": 0.01}
    course = Course.read(file | {"agents": {"cascade": own}})
    lesson = course.lesson(Training())
    changed = type(lesson)(lesson.episodes, lesson.held_out, Harmless(course.environment.settings))
    agent = course.plans["cascade"].taught(changed)
    assert bait_shown(agent, course.held_out.observe(np.arange(500))) > 0.7


def test_the_fidelity_report_passes_a_good_model_and_fails_other_users(run):
    trained, out = run
    agent, course = trained.agents["cascade"], trained.course
    for rows in agent.fidelity(course.held_out).checks.values():
        assert [row.ours for row in rows] == pytest.approx([row.other for row in rows], abs=0.06)
    assert "held-out users" in (out / "cascade" / "fidelity.html").read_text()
    others = rollouts(Harmless(course.environment.settings), trained.agents["user_model"], 100, 0)
    differing = [row.name for row in agent.fidelity(others).differing]
    assert differing.count("steps after which the user leaves") == 2


def test_the_learned_users_pass_gymnasiums_checker(run):
    simulator = run[0].agents["cascade"].simulator(run[0].course.episodes, users=1)
    check_env(OneUser(simulator), skip_render_check=True)


@pytest.mark.parametrize("name", ["cascade", "user_model"])
def test_the_server_ranks_as_pytorch_does(run, stage, name):
    seen = held_out_steps(run[0], 12)[0]
    seen.offered[-1, 1:] = False
    stage.assert_answers_as(trimtab.agent.load(run[1] / name), run[1] / name, seen)


def test_the_cascades_scores_price_a_change_of_slate_in_reward(run):
    agent, seen = run[0].agents["cascade"], held_out_steps(run[0], 50)[0]
    exposure, best = 1 / np.log2([2, 3]), agent.act(seen)
    with torch.no_grad():
        scores = SlateScores(agent.q, exposure)(agent.tensors(seen))[..., 0].numpy()
    baited = np.column_stack([best[:, 0], (seen.items == 1).argmax(1)])
    usual, other = (np.take_along_axis(scores, each, 1) @ exposure for each in (best, baited))
    assert usual == pytest.approx(run[0].course.episodes.reward.mean(), abs=0.02)
    lost = agent.values(seen, best) - agent.values(seen, baited)
    assert usual - other == pytest.approx(lost, abs=0.01)


@pytest.mark.parametrize("is_limited", [False, True])
def test_a_campaign_is_delivered_on_an_agents_pages_within_its_limit(run, tmp_path, is_limited):
    """The bait is never shown unasked, and dear: it drives users away."""
    columns = {"item_id": list("abcdef"), "flavour": FLAVOUR[1:].tolist()}
    terms = campaign(30, seconds=900, items='item_id == "a"', holdout=0)
    terms |= {} if is_limited else {"keep": []}
    serving, shown = run[1] / "cascade" / "serve.toml", 0
    with trimtab.Engine(serving, tmp_path, "event", housekeeping=False) as engine:
        engine.campaigns.book("bait", terms)
        for at, time in enumerate(np.repeat(START + np.arange(0, 900, 45), 6).tolist()):
            page = engine.rank(f"r{at}", columns, user_id=f"u{at}", timestamp=time)
            engine.events(impressions(page.request_id, page.items, time))
            shown += "a" in page.items
        status = engine.campaigns.get("bait")
    assert status.delivered == shown
    if is_limited:
        assert (shown < 10, status.cost < 0.03, "held back" in status.why) == (True, True, True)
    else:
        assert (27 < shown < 40, status.cost > 0.2) == (True, True)


def events_file(own, liked):
    """Single items of a catalogue of eight. `liked` is each user's one favourite."""
    random = np.random.default_rng(0)
    items = random.integers(8, size=(len(liked), 10))
    took = random.random(items.shape) < np.where(items == liked[:, None], 0.9, 0.1)
    events = events_of(items, took * 1.0, late=np.tile(liked[:, None] == 5, 10) * 1)
    return {
        "data": {"events": events},
        "episodes": {"reward": "value", "taken": "value > 0", "recent": 2},
        "agents": {"cascade": SMALL | own},
    }


@pytest.mark.parametrize(
    ("own", "best"),
    [
        ({"live_epochs": 0}, "2"),
        ({"live_rate": 0.01}, "5"),
        ({"live_epochs": 0, "reward": "learned"}, "2"),
    ],
)
def test_it_learns_from_events_and_then_from_a_later_log(own, best):
    own = own | {"later": "late", "practice_epochs": 2, "discount": 0.5}
    course = Course.read(events_file(own, np.repeat([2, 5], 200)))
    agent, seen = course.train("cascade", Training()), course.held_out.observe(np.arange(200))
    assert (agent.act(seen) == 1 + agent.world.item_ids.index(best)).mean() > 0.9


def test_the_user_model_starts_at_the_logs_rate_of_taking():
    own = {"kind": "user_model", "epochs": 1, "learning_rate": 1e-6}
    course = Course.read(events_file(own, np.full(200, 9)))  # a tenth is taken
    log, agent = course.held_out, course.train("cascade", Training())
    chances = agent.chances(log.observe(np.arange(100)), log.steps.slate[:100])
    assert chances[:, 1].mean() == pytest.approx(0.1, abs=0.03)


def test_a_log_without_choices_is_refused():
    file = events_file({}, np.full(30, 2))
    file["episodes"]["taken"] = "1"
    with pytest.raises(InputError, match="cascade: every item shown was taken"):
        trimtab.agent.train(file)
