"""What the user said about a log's columns."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, get_args

from logged_bandits.base.errors import InputError
from logged_bandits.logs.action_space import ActionSpace
from logged_bandits.logs.outcome_kind import OutcomeKind, PlainOutcome
from logged_bandits.options.declared import option_name
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.served_columns import CHOSEN_ACTION, CHOSEN_PROBABILITY
from logged_bandits.tables.table import Table

MissingOutcomes = Literal["adjust", "drop"]


@dataclass(frozen=True)
class Roles:
    """`read_log` describes each field."""

    action: str
    outcome: str
    propensity: str | float | None = None
    propensity_prefix: str | None = None
    available_prefix: str | None = None
    outcome_range: tuple[float, float] | None = None
    features: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    minimize: bool = False
    success: str | None = None
    cluster: str | None = None
    weight: str | None = None
    time: str | None = None
    randomised: bool = False
    categorical: tuple[str, ...] = ()
    count: str | None = None
    propensity_of: str | None = None
    missing_outcomes: MissingOutcomes = "adjust"
    allowed_prefix: str | None = None
    space: ActionSpace = field(kw_only=True, repr=False)
    outcome_kind: OutcomeKind = field(default=PlainOutcome(), kw_only=True, repr=False)
    known_actions: tuple[str, ...] = ()  # Those that the source declares, logged or not.
    # Actions whose rows are kept even when the outcome is missing.
    kept_without_outcome: tuple[str, ...] = field(default=(), repr=False)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `read_log` that differ from their defaults."""
        own = {
            one.name: value for one in fields(self) if one.repr and (value := getattr(self, one.name)) != one.default
        }
        return own | self.outcome_kind.options | self.space.options

    @property
    def records_propensities(self) -> bool:
        return self.propensity is not None or self.propensity_prefix is not None

    @property
    def single_columns(self) -> dict[str, str]:
        """{role: column}"""
        roles = ("action", "outcome", "propensity", "cluster", "weight", "time", "count")
        named = {role: getattr(self, role) for role in roles}
        return {role: name for role, name in named.items() if isinstance(name, str)} | self._columns_of_kinds

    @property
    def _columns_of_kinds(self) -> dict[str, str]:
        return self.space.columns | self.outcome_kind.columns

    @property
    def uncounted_columns(self) -> set[str]:
        """The action space's columns that need not be read to count the rows."""
        return set(self.space.columns.values()) - {self.space.context}

    @property
    def outcome_columns(self) -> list[str]:
        return [self.outcome, *self.outcome_kind.columns.values()]

    def prefixed_columns(self, table: Table) -> list[tuple[str, str]]:
        """(label, column) for each action's probability and availability."""
        return [
            (label, column)
            for prefix in (self.propensity_prefix, self.available_prefix)
            for label, column in (table.with_prefix(prefix) if prefix else {}).items()
            if column not in self.single_columns.values()
        ]

    def allowed_columns(self, table: Table) -> list[str]:
        """They describe the case, so they are features too."""
        found = table.with_prefix(self.allowed_prefix).values() if self.allowed_prefix else ()
        return [column for column in found if column not in self.single_columns.values()]

    def columns(self, table: Table) -> list[str]:
        """All that have a role."""
        prefixed = (column for _, column in self.prefixed_columns(table))
        chosen = filter(None, [self.chosen_column(table)])
        return list(dict.fromkeys([*self.single_columns.values(), *prefixed, *chosen, *self.allowed_columns(table)]))

    def chosen_column(self, table: Table) -> str | None:
        """The column of actions that `predict` chose, if the propensities are those that it wrote."""
        return table.find(CHOSEN_ACTION) if key_of(self.propensity) == CHOSEN_PROBABILITY else None

    def with_chosen_probability(self, table: Table) -> Self:
        """The choices of `predict` come with their propensities, unless the user says otherwise."""
        if self.records_propensities or key_of(self.action) != CHOSEN_ACTION:
            return self
        column = table.find(CHOSEN_PROBABILITY)
        return self if column in table.matching(self.ignore, "--ignore") else replace(self, propensity=column)

    def checked(self, table: Table) -> Self:
        """With the table's own spellings of the names."""
        if self.propensity_of is not None and self.propensity is None:
            raise InputError("--propensity-of says whose probability --propensity is. Give that too, or leave it out.")
        if self.missing_outcomes not in get_args(MissingOutcomes):
            raise InputError(f"--missing-outcomes {self.missing_outcomes!r} is not known. Choose 'adjust' or 'drop'.")
        if self.outcome_range and not float("-inf") < self.outcome_range[0] < self.outcome_range[1] < float("inf"):
            low, high = self.outcome_range
            raise InputError(
                f"--outcome-range {low:g},{high:g} is not a range. Give two finite numbers, the lower first."
            )
        roles = self
        if isinstance(self.propensity, str) and table.find(self.propensity) is None:
            number = _constant(self.propensity)
            roles = self if number is None else replace(self, propensity=number)
        found = {role: table.require(name, option_name(role)) for role, name in roles.single_columns.items()}
        if "time" in found and found["time"] == found["outcome"]:
            raise InputError(
                f"Column {found['time']!r} is both --outcome and --time. --time is when the action was taken. For how "
                "long a case was followed, leave it out, and give --event and --horizon."
            )
        for role in ("action", "outcome", "count", *self._columns_of_kinds):
            if twins := [other for other, name in found.items() if name == found.get(role) and other != role]:
                raise InputError(
                    f"Column {found[role]!r} is both {' and '.join(map(option_name, (role, twins[0])))}. Name one "
                    "column for each."
                )
        categorical = tuple(table.matching(self.categorical, "--categorical"))
        space, kind = (
            _renamed(one, {role: found.pop(role) for role in one.columns}) for one in (self.space, self.outcome_kind)
        )
        return replace(roles, categorical=categorical, space=space, outcome_kind=kind, **found)  # type: ignore[arg-type]


def _renamed(kind: Any, columns: dict[str, str]) -> Any:
    return replace(kind, **columns) if columns else kind


def _constant(text: str) -> float | None:
    """The number in `0.25` or `1/3`."""
    top, _, bottom = text.partition("/")
    try:
        return float(top) / float(bottom or 1)
    except (ValueError, ZeroDivisionError):
        return None
