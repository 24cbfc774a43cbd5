"""What a run found. The fields are the keys of result.json."""

import math
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal

import numpy as np

from logged_bandits.core.errors import Notice

RESULT_FORMAT = 1
Z_95 = 1.959963984540054  # The normal quantile that leaves 2.5% above it.

Verdict = Literal["better", "worse", "not_shown", "unsupported"]


@dataclass(frozen=True, slots=True)
class Estimate:
    """A number with its standard error and 95% interval. What the log cannot give is None."""

    value: float | None
    std_error: float | None
    low: float | None
    high: float | None

    @classmethod
    def around(cls, value: float, std_error: float, critical: float = Z_95) -> "Estimate":
        return cls(value, std_error, value - critical * std_error, value + critical * std_error)

    def __neg__(self) -> "Estimate":
        value, low, high = (None if number is None else 0.0 - number for number in (self.value, self.high, self.low))
        return Estimate(value, self.std_error, low, high)


@dataclass(frozen=True)
class GammaBounds:
    """Where a gain or effect lies under hidden confounding of this strength; and that with sampling error."""

    gamma: float
    lower: float
    upper: float
    low: float
    high: float


@dataclass(frozen=True)
class Sensitivity:
    breakdown_gamma: float  # Where the estimate reaches 0. 20 means 20 or more.
    breakdown_gamma_of_limit: float  # Where its confidence limit does.
    bounds: list[GammaBounds]


@dataclass(frozen=True)
class FeatureStrength:
    feature: str
    gamma: float  # The 95th percentile over the rows.
    largest: float


@dataclass(frozen=True)
class Leaf:
    condition: str
    action: str
    share: float
    gain: Estimate


@dataclass(frozen=True)
class BudgetPoint:
    budget: float
    spending: float
    value: Estimate


@dataclass(frozen=True, kw_only=True)
class Spending:
    costs: dict[str, float | str]
    budget: float | None
    capacities: dict[str, float]
    outcome_worth: float | None
    per_case: Estimate
    current_practice: Estimate
    shares: dict[str, Estimate]


@dataclass(frozen=True, kw_only=True)
class PolicyEvidence:
    name: str
    verdict: Verdict | None
    no_verdict_reason: str | None
    value: Estimate
    gain: Estimate
    estimators: dict[str, Estimate]
    estimator_parameters: dict[str, float]
    finite_sample_bounds: dict[str, float | None] | None
    effective_rows: float
    mean_weight: float
    largest_weight_share: float | None
    unsupported_share: float
    action_shares: dict[str, float]
    breakdown_gamma: float | None
    sensitivity: Sensitivity | None


@dataclass(frozen=True, kw_only=True)
class Candidate:
    method: str
    validation_value: float | None
    lead: Estimate | None = None  # Over the outcome method, on the same validation rows.
    note: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    command: str
    version: str
    seed: int
    rows: int
    dropped_rows: int
    sample_rows: int | None  # Those held in memory, if the log was streamed.
    clusters: int | None
    action: str
    actions: list[str]
    outcome: str
    success: str | None
    minimize: bool
    outcome_range: tuple[float, float]
    features: list[str]
    propensities: Literal["recorded", "estimated"]
    randomised: bool
    yardstick: list[FeatureStrength]
    diagnostics: dict[str, Any] | None
    logged_shares: dict[str, float]
    current_practice: Estimate
    warnings: list[Notice]


@dataclass(frozen=True, kw_only=True, repr=False)
class EvaluationFindings(Findings):
    estimator: str
    policies: list[PolicyEvidence]


@dataclass(frozen=True, kw_only=True, repr=False)
class LearningFindings(Findings):
    method: str
    settings: dict[str, Any]
    effort: str
    verdict: Verdict
    value: Estimate
    gain: Estimate
    best_action: str
    gain_over_best_action: Estimate
    action_shares: dict[str, float]
    effective_rows: float
    unsupported_share: float
    training_rows: int
    holdout_rows: int
    refit: bool
    refit_agreement: float | None
    candidates: list[Candidate]
    decide_on: list[str] | None
    net_gain: Estimate | None
    deferred_share: float | None
    mixes_actions: bool
    spending: Spending | None
    budget_curve: list[BudgetPoint]
    leaves: list[Leaf] | None = None
    rules: str | None = None
    sql: str | None = None
    breakdown_gamma: float | None
    sensitivity: Sensitivity | None


@dataclass(frozen=True)
class Curve:
    share: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, kw_only=True)
class QuantileGroup:
    share: float
    predicted: float
    effect: Estimate


@dataclass(frozen=True, kw_only=True)
class ActionCalibration:
    rows: int
    slope: Estimate
    groups: list[QuantileGroup]
    top_minus_bottom: Estimate
    autoc: Estimate | None = None
    qini: Estimate | None = None
    toc_curve: Curve | None = None
    qini_curve: Curve | None = None


@dataclass(frozen=True, kw_only=True)
class Calibration:
    slope: Estimate
    heterogeneity_shown: bool
    actions: dict[str, ActionCalibration]


@dataclass(frozen=True, kw_only=True)
class GroupEffects:
    group: str
    rows: int
    effects: dict[str, Estimate]


@dataclass(frozen=True, kw_only=True, repr=False)
class EffectFindings(Findings):
    method: str
    settings: dict[str, Any]
    effort: str
    reference: str
    average_effects: dict[str, Estimate]
    breakdown_gamma: dict[str, float | None]
    sensitivity: dict[str, Sensitivity | None]
    effects_on_treated: dict[str, Estimate]
    unsupported_shares: dict[str, float]
    calibration: Calibration
    drivers: dict[str, float]
    by: str | None
    effects_by: list[GroupEffects]
    training_rows: int
    holdout_rows: int
    refit: bool


def as_json(item: Any) -> Any:
    """Plain lists, dicts and numbers that are finite or None. Fields marked `compare=False` stay out."""
    if isinstance(item, Notice):
        return {"code": item.code, "message": item.message}
    if is_dataclass(item):
        return {field.name: as_json(getattr(item, field.name)) for field in fields(item) if field.compare}
    if isinstance(item, dict):
        return {str(key): as_json(value) for key, value in item.items()}
    if isinstance(item, list | tuple | np.ndarray):
        return [as_json(value) for value in item]
    if isinstance(item, np.generic):
        item = item.item()
    return None if isinstance(item, float) and not math.isfinite(item) else item
