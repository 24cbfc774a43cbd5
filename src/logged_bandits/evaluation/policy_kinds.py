"""The kinds of policy that a user can name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Always:
    """The policy that gives every case this action, or this amount."""

    label: object


@dataclass(frozen=True)
class PolicyColumn:
    """The policy whose action for each row is in this column."""

    column: str


@dataclass(frozen=True)
class PolicyPrefix:
    """The policy whose probabilities are in the columns `<prefix><label>`."""

    prefix: str


@dataclass(frozen=True)
class PolicyProbability:
    """A black-box policy, known only by this column: its probability of taking each row's logged action."""

    column: str
