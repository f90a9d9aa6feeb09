"""From the tables that `[data]` names to episodes."""

from collections.abc import Sequence

import numpy as np

from trimtab import progress
from trimtab.arrays import Floats, Ints, Mask
from trimtab.data import names
from trimtab.data.columns import Columns
from trimtab.data.episodes.episodes import Episodes, Steps, offsets_of
from trimtab.data.episodes.features import encoded, feature_matrix
from trimtab.data.episodes.logged import FEEDBACK, Logged, from_candidates, from_events
from trimtab.data.episodes.recent import latest_before, tie_keys
from trimtab.data.episodes.settings import EpisodeSpec, FeatureSpec
from trimtab.data.episodes.world import EMPTY_SLOT, NO_ITEM, World
from trimtab.data.hashing import hash_labels
from trimtab.data.spec import DataSpec
from trimtab.data.times import parse_duration
from trimtab.data.vectors import Matrix
from trimtab.errors import InputError, located
from trimtab.formula import Formula, Text, evaluate, evaluate_text

MOST_SLOTS = 200


def read_episodes(
    data: DataSpec,
    spec: EpisodeSpec,
    features: FeatureSpec,
    extras: Sequence[str] = (),
    notes: list[str] | None = None,
    known: World | None = None,
) -> Episodes:
    """From candidates with positions and outcomes or, without those, from events alone.

    With `known`, items and features are coded as they were for an agent that is already trained.
    """
    notes = [] if notes is None else notes
    with located("episodes.gap"):
        gap = np.inf if spec.gap is None else parse_duration(spec.gap)
    if strays := set(features.labels) - {*features.user, *features.item}:
        raise InputError(f"features.labels: '{min(strays)}' is listed under neither user nor item")
    of_users, of_items = (_parsed(data, features, part) for part in ("user", "item"))
    more = {source: data.formula(source, "agents") for source in extras}
    session = [data.formula(spec.session, "episodes.session")] if spec.session else []
    read = from_events if data.candidates is None else from_candidates
    numbers, texts = [*of_users[0], *of_items[0], *more.values()], [*of_users[1], *of_items[1]]
    log = read(data, spec, numbers, [*texts, *session], notes)
    with progress.step("Cutting episodes"):
        order, firsts = _ordered(log, notes)
        rows, heads, times = log.rows[order], log.rows[order[firsts]], log.time[order[firsts]]
        users = heads.text(names.USER)
        marks = [users.codes, *(evaluate_text(formula, heads).codes for formula in session)]
        begins = np.append(True, np.diff(np.stack(marks)).any(axis=0) | (np.diff(times) > gap))
        offsets = np.append(np.flatnonzero(begins), len(times))
        _check_lengths(offsets, times, notes)
        ids = known.item_ids if known else tuple(sorted(set(rows.text(names.ITEM).strings())))
        items = rows.text(names.ITEM).codes_in(ids) + 1
        user_features, item_features = encoded(*of_users, heads), encoded(*of_items, rows)
        if known:
            user_features, item_features = list(known.user_features), list(known.item_features)
        matrix, has_candidates = feature_matrix(item_features, rows), data.candidates is not None
        sizes = np.diff(firsts, append=len(rows))
        slate, *outcomes = _slates(log, order, firsts, sizes)
        world = World(
            ids,
            _means(items, matrix, len(ids) + 1),
            tuple(user_features),
            tuple(item_features),
            int(sizes.max()) if has_candidates else 0,
            slate.shape[1],
            spec.recent,
            log.feedback,
        )
        history = _history(log.takings, users, times, world)
        slate = slate if has_candidates else items[:, None].astype(np.int64)
        steps = Steps(feature_matrix(user_features, heads), *history, slate, *outcomes)
    if not (steps.rewards > 0).any():
        raise InputError(f"episodes.reward: {spec.reward} is never above zero: nothing to learn")
    kept = slice(None if has_candidates else 0)
    return Episodes(
        world,
        offsets,
        hash_labels(users[offsets[:-1]].strings()),
        _ended(offsets, users.codes, times, gap),
        steps,
        offsets_of(sizes * has_candidates),
        items[kept],
        matrix[kept],
        {source: evaluate(formula, heads) for source, formula in more.items()},
        log.is_simulated,
    )


def _parsed(data: DataSpec, spec: FeatureSpec, part: str) -> tuple[list[Formula], list[Formula]]:
    """The numbers, and the labels."""
    found = {source: data.formula(source, f"features.{part}") for source in getattr(spec, part)}
    labels = [found.pop(source) for source in list(found) if source in spec.labels]
    return list(found.values()), labels


def _ordered(log: Logged, notes: list[str]) -> tuple[Ints, Ints]:
    """The rows by user and time, and where each step's begin. The files' order plays no part."""
    users, is_shown = log.rows.text(names.USER), log.position >= 1
    log.rows.require(~np.isinf(log.reward), "episodes.reward is infinite")
    faults = {
        "have no user": np.bincount(log.step, users.map(bool) == 0) > 0,
        "show nothing": np.bincount(log.step, is_shown) == 0,
        "have an unknown reward": np.bincount(log.step, is_shown & np.isnan(log.reward)) > 0,
    }
    said = [
        f"{bad.sum():,} steps {why}, and are left out." for why, bad in faults.items() if bad.any()
    ]
    notes += said
    rows = np.flatnonzero(~np.any(list(faults.values()), axis=0)[log.step])
    if not len(rows):
        raise InputError(" ".join(["no step is left.", *said]))
    starts = np.flatnonzero(np.diff(log.step, prepend=-1))
    ties = log.rows.texts.get(names.REQUEST, log.rows.text(names.ITEM))
    began = np.minimum.reduceat(log.time, starts)[log.step]
    keys = _hashed(log.rows.text(names.ITEM)), log.step, _hashed(ties), began, _hashed(users)
    order = rows[np.lexsort([key[rows] for key in keys])]
    return order, np.flatnonzero(np.diff(log.step[order], prepend=-1))


def _hashed(text: Text) -> np.ndarray:
    return hash_labels(text.labels)[text.codes]


def _check_lengths(offsets: Ints, times: Floats, notes: list[str]) -> None:
    single = np.diff(offsets) == 1
    if single.all():
        raise InputError(
            "every episode has one step, so there is no long term to learn. Widen episodes.gap, "
            "or use `trimtab tune` or `trimtab personalize`, which learn from single requests."
        )
    if (times[offsets[:-1]] == times[offsets[1:] - 1]).all():
        raise InputError("the log has no order in time: each episode's steps share one timestamp")
    if single.any():
        notes.append(f"{single.sum():,} episodes have one step, and teach only its own reward.")


def _ended(offsets: Ints, users: Ints, times: Floats, gap: float) -> Mask:
    """A user's last episode may go on after the log, if that ends before the gap does."""
    lasts = offsets[1:] - 1
    is_followed = np.append(np.diff(users[lasts]) == 0, False)
    return is_followed | np.isinf(gap) | (times.max() - times[lasts] > gap)


def _slates(log: Logged, order: Ints, firsts: Ints, sizes: Ints) -> list[np.ndarray]:
    """The slates, closed up in order of position, and their outcomes and propensities."""
    step = np.repeat(np.arange(len(firsts)), sizes)
    shown = np.flatnonzero(log.position[order] >= 1)
    shown = shown[np.lexsort((log.position[order][shown], step[shown]))]
    owner, rows = step[shown], order[shown]
    slot = np.arange(len(shown)) - np.searchsorted(owner, owner)
    if slot.max() >= MOST_SLOTS:
        log.rows.refuse(rows[slot.argmax()], f"its request shows more than {MOST_SLOTS} items")
    chances = log.propensity[rows]
    log.rows[rows].require(~((chances <= 0) | (chances > 1)), "the propensity is not in (0, 1]")

    def spread(values: np.ndarray, empty: float) -> np.ndarray:
        table = np.full((len(firsts), slot.max() + 1), empty, values.dtype)
        table[owner, slot] = values
        return table

    return [
        spread(shown - firsts[owner], EMPTY_SLOT),
        spread(log.taken[rows] > 0, False),
        spread(log.reward[rows].astype(np.float32), 0),
        spread(chances, 1),
    ]


def _history(takings: Columns, users: Text, times: Floats, world: World) -> tuple[Ints, Matrix]:
    """Each step's recent items, and their feedback."""
    takings = takings[np.isfinite(takings.number(names.TIMESTAMP))]
    items, owners = takings.text(names.ITEM), takings.text(names.USER).codes_in(users.labels)
    ties = tie_keys(items, takings.texts.get(names.TYPE, Text.of([""])[0 * items.codes]))
    known = takings.number(names.TIMESTAMP)
    rows = latest_before(owners, known, ties, users.codes, times, world.recent)
    codes = np.append(items.codes_in(world.item_ids) + 1, NO_ITEM).astype(np.int32)
    feedback = np.append(np.nan_to_num(takings.number(FEEDBACK)), 0).astype(np.float32)
    return codes[rows], feedback[rows]


def _means(items: Ints, matrix: Matrix, codes: int) -> Matrix:
    counts = np.maximum(np.bincount(items, minlength=codes), 1)
    sums = [np.bincount(items, column, codes) / counts for column in matrix.T]
    return np.array(sums, np.float32).reshape(-1, codes).T.copy()
