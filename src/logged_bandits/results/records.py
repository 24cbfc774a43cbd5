"""What a run found. The fields are the keys of result.json."""

from dataclasses import dataclass
from typing import Any, Literal

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.diagnostics.feature_strengths import FeatureStrength
from logged_bandits.effects.averages import GroupEffects
from logged_bandits.effects.calibration import Calibration
from logged_bandits.evaluation.intervals import Bounds, Verdict
from logged_bandits.evaluation.policy_evidence import PolicyEvidence
from logged_bandits.evaluation.sensitivity import Sensitivity
from logged_bandits.learners.budget_curve import BudgetPoint
from logged_bandits.learners.constraints import Spending
from logged_bandits.learners.leaves import Leaf
from logged_bandits.learners.selection import Candidate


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
    adjusted_for: list[str]
    adjusted_groups: list[str]
    time: str | None
    compared_share: float
    missing_outcomes: dict[str, int]
    adjusts_missing_outcomes: bool
    propensities: Literal["recorded", "estimated"]
    randomised: bool
    yardstick: list[FeatureStrength]
    diagnostics: dict[str, Any] | None
    logged_shares: dict[str, float]
    current_practice: Estimate
    warnings: list[Notice]


@dataclass(frozen=True, kw_only=True, repr=False)
class DiagnosisFindings(Findings):
    no_verdict_reason: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class EvaluationFindings(Findings):
    estimator: str
    policies: list[PolicyEvidence]


@dataclass(frozen=True, kw_only=True, repr=False)
class LearningFindings(Findings):
    method: str
    settings: dict[str, Any]
    effort: str
    verdict: Verdict | None
    no_verdict_reason: str | None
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
    missing_outcome_bounds: Bounds | None


@dataclass(frozen=True, kw_only=True, repr=False)
class EffectFindings(Findings):
    method: str
    settings: dict[str, Any]
    effort: str
    reference: str
    no_verdict_reason: str | None
    average_effects: dict[str, Estimate]
    breakdown_gamma: dict[str, float | None]
    sensitivity: dict[str, Sensitivity | None]
    missing_outcome_bounds: dict[str, Bounds | None]
    effects_on_treated: dict[str, Estimate]
    unsupported_shares: dict[str, float]
    calibration: Calibration
    drivers: dict[str, float]
    by: str | None
    effects_by: list[GroupEffects]
    training_rows: int
    holdout_rows: int
    refit: bool
