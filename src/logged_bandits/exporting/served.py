"""What every export starts from: a rule over labelled actions, and what closes each action."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.policies.barring import Barring
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.recommender import Serving
from logged_bandits.policies.rule import Rule


@dataclass(frozen=True, eq=False)
class Served:
    policy: Policy
    rule: Rule
    is_open: np.ndarray  # (k,) bool
    gates: list[tuple[str, ...]]  # For each action, the columns that must all say yes.

    @classmethod
    def of(cls, policy: Policy, barring: Barring | None) -> Self:
        """A prefix adds a column for every action."""
        if not isinstance(policy.rule, Rule):
            raise InputError(
                f"This is {policy.recommender.description}, and only a policy for one decision among labelled actions "
                "can be exported. Serve it with predict or Policy.decide."
            )
        policy.serving(Serving(barring=barring))
        if barring and policy.rule.meets_limits:
            raise InputError(
                f"An export with {barring.flag} would not keep to the policy's limits. Serve it with predict or "
                "Policy.decide, or learn again with --allowed-prefix or --capacity LABEL=0."
            )
        barring = barring or Barring((), ())
        gates = [
            tuple(dict.fromkeys([*own, *(prefix + label for _, prefix in barring.prefixes)]))
            for own, label in zip(policy.gates, policy.actions, strict=True)
        ]
        return cls(policy, policy.rule, barring.open_actions(policy.actions), gates)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.policy.columns, *(name for names in self.gates for name in names)]))
