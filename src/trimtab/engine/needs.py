"""What one scene of a release ranks with, and the columns that takes."""

from functools import cached_property

from trimtab.data import names
from trimtab.data.episodes.recent import ages_in
from trimtab.data.times import parse_duration
from trimtab.engine.features import Features
from trimtab.engine.release import Plan
from trimtab.engine.settings import Ranked
from trimtab.engine.treatments import Treatment, fitted, treatments_of
from trimtab.errors import InputError, located
from trimtab.formula import Fields, fields, parse

_LONGEST_MEMORY = 86_400


class Needs:
    def __init__(self, plan: Plan, name: str) -> None:
        self.plan, self.name, self.scene = plan, name, plan.scenes[name]
        scene = self.scene
        self.treatments = treatments_of(plan, name)
        with located(f"scenes.{name}.shadow"):
            shadow = scene.shadow and fitted(Ranked(policy=scene.shadow), scene)
        self.shadow = Treatment.of(shadow) if shadow else None
        with located(f"scenes.{name}.calibration"):
            self.calibration = {n: parse(formula) for n, formula in scene.calibration.items()}
            self._calibrated = fields(self.calibration.values())
        with located(f"scenes.{name}.remember"):
            self.memory = parse_duration(scene.remember) if scene.remember else None
            if self.memory and self.memory > _LONGEST_MEMORY:
                raise InputError("pages are remembered for at most a day")
        distinct = {t.version: t for t in (*self.treatments.values(), self.shadow) if t}
        self.policies = [treatment.policy for treatment in distinct.values()]

    @cached_property
    def aliases(self) -> dict[str, str]:
        """Trimtab's names for the user's own, as tuning knew them."""
        given = [policy.columns for policy in reversed(self.policies)] + [self.plan.data.columns]
        return {n: own for each in given for n, own in each.items() if isinstance(own, str)}

    def fields(self, features: Features | None) -> Fields:
        """The columns read, and those that are logged for the next tuning."""
        read = self._calibrated | features.needs if features else self._calibrated
        for policy in self.policies:
            read |= policy.fields
        extra = [n for n in (names.CATEGORY, *self.plan.log.columns) if n not in read.names]
        return read | Fields({names.PRICE: None}, dict.fromkeys(extra))

    @cached_property
    def recent_items(self) -> dict[str, int]:
        """The columns of the user's latest items that are read, with their ages."""
        return ages_in(self.fields(None).names)

    @property
    def reads_history(self) -> bool:
        named = not set(Features.DEFAULT_COLUMNS).isdisjoint(self.fields(None).names)
        return bool(named or self.scene.model or self.memory)
