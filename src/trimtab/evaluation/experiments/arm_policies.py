"""The policy behind each arm, and one policy that picks among them by segment."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from trimtab.errors import InputError, located
from trimtab.evaluation.experiments.spec import Arm, ExperimentSpec
from trimtab.formula import Formula, Number, call
from trimtab.ranking.policy import Policy, Variant
from trimtab.ranking.storage import load_policy


def arm_policies(
    spec: ExperimentSpec, arm_names: list[str], folder: Path, served: Mapping[str, Policy] = {}
) -> list[Policy] | None:
    """In the order of `arm_names`, the control first; None if no other arm says how it ranks.

    `served` are those that a server gave its arms. The file's come first.
    """
    arms = [spec.arms.get(name, Arm()) for name in arm_names]
    unstated = [n for n, arm in zip(arm_names, arms, strict=True) if not (arm.score or arm.policy)]
    saved = {name: served[name] for name in unstated if name in served}
    if set(arm_names[1:]) <= set(unstated) and len(saved) < len(arms):
        return None
    if arm_names[0] in unstated and spec.goal.baseline != "logged":
        arms[0] = Arm(score=spec.goal.baseline)
    for name, arm in zip(arm_names, arms, strict=True):
        if name in saved:
            continue
        with located(f"arms.{name}"):
            if (arm.score is None) == (arm.policy is None):
                raise InputError("give either the arm's `score` or its `policy`")
            if arm.policy is not None:
                saved[name] = load_policy(folder / Path(arm.policy).expanduser())
    # A bare score says nothing of the page, so it takes the one that a saved policy has.
    like = next(iter(saved.values()), Policy.of("0", spec.page.rewritten(spec.data.formula)))
    policies = []
    for name, arm in zip(arm_names, arms, strict=True):
        policy = saved.get(name)
        if policy is None:
            score = spec.data.formula(arm.score or "", f"arms.{name}.score")
            policy = replace(like, terms={name: score}, variants=(Variant({name: Number(1)}),))
            policy = replace(policy, networks=())
            if like.shift_limit and like.shift_limit.baseline != score:
                policy = replace(policy, shift_limit=None)
        if policy.networks:
            raise InputError(f"arms.{name}: segment rules cannot join a policy that has a network")
        if (policy.page, policy.shift_limit) != (like.page, like.shift_limit):
            raise InputError(
                f"arms.{name}: one policy cannot join arms that differ in [page] or in max_shift"
            )
        columns = {**spec.data.columns, **policy.columns}
        policies.append(
            replace(policy, columns=columns, explode=policy.explode or tuple(spec.data.explode))
        )
    return policies


def by_segment(control: Policy, rules: list[tuple[Formula, Policy]]) -> Policy:
    """Each rule's policy where its condition holds, and the control's where none is known to."""
    policies = [control, *(policy for _, policy in rules)]
    term_names: dict[Formula, str] = {}
    for policy in policies:
        for name, term in policy.terms.items():
            while term not in term_names and name in term_names.values():
                name += "_"
            term_names.setdefault(term, name)
    # Policies that mix variants split requests at different points, so split at all of them.
    edges = np.unique(np.concatenate([[0.0, 1.0], *(policy.thresholds for policy in policies)]))
    variants = []
    for low, high in pairwise(edges):
        weights = {}
        for term, name in term_names.items():
            weight = _weight(control, term, low)
            for condition, policy in reversed(rules):
                if (theirs := _weight(policy, term, low)) != weight:
                    weight = call("where", call("coalesce", condition, 0), theirs, weight)
            weights[name] = weight
        variants.append(Variant(weights, float(high - low)))
    mixed = next((policy for policy in policies if policy.variants[1:]), control)
    terms = {name: term for term, name in term_names.items()}
    return replace(control, terms=terms, variants=tuple(variants), seed=mixed.seed)


def _weight(policy: Policy, term: Formula, draw: float) -> Formula:
    variant = policy.variants[int(np.searchsorted(policy.thresholds, draw, side="right"))]
    first, *rest = [variant.weights[n] for n, t in policy.terms.items() if t == term] or [Number(0)]
    for weight in rest:
        first = call("+", first, weight)
    return first
