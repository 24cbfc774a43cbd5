"""The result of each question. Its fields are the keys of result.json."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from logged_bandits.base.errors import Notice
from logged_bandits.base.estimate import Estimate
from logged_bandits.catalogues.space import CatalogueFacts
from logged_bandits.diagnostics.feature_strengths import FeatureStrength
from logged_bandits.doses.curve import DoseCurves
from logged_bandits.doses.space import DoseFacts
from logged_bandits.effects.averages import AverageEffects
from logged_bandits.effects.calibration import Calibration
from logged_bandits.evaluation.baseline import BaselineEvidence
from logged_bandits.evaluation.policy_evidence import PolicyEvidence
from logged_bandits.instruments.effects import ComplierEffects
from logged_bandits.instruments.space import InstrumentFacts
from logged_bandits.io.atomic import Writer
from logged_bandits.learners.assessment import Assessment
from logged_bandits.learners.behaviour import Behaviour
from logged_bandits.learners.selection import Candidate
from logged_bandits.learners.tree_findings import Leaf, TreeStability
from logged_bandits.logs.finding import Repeats
from logged_bandits.planning.sizes import Sizes
from logged_bandits.policies.effect_model import EffectModel
from logged_bandits.policies.policy import Policy
from logged_bandits.sequences.checks import StepSupport
from logged_bandits.sequences.comparing import NamedRegimeEvidence, RegimeBaseline
from logged_bandits.sequences.effects import StepEffects
from logged_bandits.sequences.evidence import RegimeEvidence
from logged_bandits.sequences.facts import SequenceFacts
from logged_bandits.sources.holdout import Test
from logged_bandits.survival.curves import FollowUpFacts
from logged_bandits.survival.figures import EventFigures
from logged_bandits.workflows.result import Result, model_files


@dataclass(frozen=True)
class DroppedRows:
    reason: str
    rows: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    command: str
    version: str
    seed: int
    rows: int
    dropped_rows: int
    dropped_reasons: list[DroppedRows]
    sample_rows: int | None  # Those held in memory, if the log was streamed.
    clusters: int | None
    action: str
    actions: list[str]
    catalogue: CatalogueFacts | None = None
    doses: DoseFacts | None = None
    bandwidth: float | None = None
    instrument: InstrumentFacts | None = None
    sequence: SequenceFacts | None = None
    units: int | None = None
    steps: int | None = None
    follow: float | None = None
    support_by_step: list[StepSupport] | None = None
    outcome: str
    success: str | None
    minimize: bool
    binary: bool
    outcome_range: tuple[float, float]
    features: list[str]
    adjusted_for: list[str]
    adjusted_groups: list[str]
    repeats: Repeats | None
    time: str | None
    weight: str | None
    compared_share: float
    missing_outcomes: dict[str, int]
    adjusts_missing_outcomes: bool
    censored: dict[str, int] | None = None
    follow_up: FollowUpFacts | None = None
    allowed_prefix: str | None
    propensities: Literal["recorded", "estimated"]
    randomised: bool
    own_models: dict[str, str | None]
    yardstick: list[FeatureStrength]
    diagnostics: dict[str, Any] | None
    logged_rows: dict[str, int]
    logged_shares: dict[str, float]
    current_practice: Estimate
    warnings: list[Notice]


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Result, Findings):
    """What `evaluate` found. The keys of result.json are its attributes."""

    estimator: str
    interval: str
    monitor: int | None
    adaptive: bool
    policies: list[PolicyEvidence]
    against: str | None
    baseline: BaselineEvidence | None
    by: str | None
    by_p_value: float | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Learning(Result, Behaviour, Assessment, Findings):
    """What `learn_policy` found. The keys of result.json are its attributes, beside `policy`."""

    method: str
    settings: dict[str, Any]
    effort: str
    test: Test
    orders: int
    training_rows: int
    refit: bool
    candidates: list[Candidate]
    decide_on: list[str] | None
    mixes_actions: bool
    drivers: dict[str, float]
    leaves: list[Leaf] | None
    fallback_order: list[str] | None
    stability: TreeStability | None
    rules: str | None
    sql: str | None
    policy: Policy = field(compare=False)

    def _files(self) -> dict[str, Writer | None]:
        sql: dict[str, Writer] = {"rules.sql": lambda file: file.write(f"{self.sql}\n".encode())} if self.sql else {}
        return {**model_files(self.policy), **sql, **super()._files()}


@dataclass(frozen=True, kw_only=True, repr=False)
class Effects(Result, EventFigures, AverageEffects, Findings):
    """What `estimate_effects` found. The keys of result.json are its attributes, beside `model`."""

    method: str
    settings: dict[str, Any]
    effort: str
    reference: str
    immediate_effects: dict[str, Estimate] | None = None
    lasting_effects: dict[str, Estimate] | None = None
    calibration: Calibration
    drivers: dict[str, float]
    training_rows: int
    holdout_rows: int
    refit: bool
    model: EffectModel = field(compare=False)

    def _files(self) -> dict[str, Writer | None]:
        return {**model_files(self.model), **super()._files()}


@dataclass(frozen=True, kw_only=True, repr=False)
class DoseEffects(Result, DoseCurves, Findings):
    """What `estimate_effects` found in a log of doses. The keys of result.json are its attributes."""

    effort: str


@dataclass(frozen=True, kw_only=True, repr=False)
class InstrumentEffects(Result, ComplierEffects, Findings):
    """What `estimate_effects` found with an instrument. The keys of result.json are its attributes."""

    effort: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnosis(Result, Findings):
    """What `diagnose` found. The keys of result.json are its attributes."""

    no_verdict_reason: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Result, Sizes, Findings):
    """What `plan` found. The keys of result.json are its attributes."""


@dataclass(frozen=True, kw_only=True, repr=False)
class RegimeEvaluation(Result, Findings):
    """What `evaluate` found in a log of sequences. The keys of result.json are its attributes."""

    estimator: str
    policies: list[NamedRegimeEvidence]
    against: str | None
    baseline: RegimeBaseline | None


@dataclass(frozen=True, kw_only=True, repr=False)
class RegimeLearning(Result, RegimeEvidence, Findings):
    """What `learn_policy` found in a log of sequences. The keys of result.json are its attributes, beside `policy`."""

    method: str
    methods_by_step: list[str]
    effort: str
    test: str
    training_units: int
    training_rows: int
    holdout_units: int
    holdout_rows: int
    refit: bool
    action_shares: dict[str, float]
    rules: str | None
    against: str | None
    baseline: RegimeBaseline | None
    policy: Policy = field(compare=False)

    def _files(self) -> dict[str, Writer | None]:
        return {**model_files(self.policy), **super()._files()}


@dataclass(frozen=True, kw_only=True, repr=False)
class SequenceEffects(Result, EventFigures, Findings):
    """What `estimate_effects` found in a log of sequences. The keys of result.json are its attributes."""

    effort: str
    reference: str
    no_verdict_reason: str | None
    action_values: dict[str, Estimate]
    average_effects: dict[str, Estimate]
    immediate_effects: dict[str, Estimate]
    lasting_effects: dict[str, Estimate]
    effects_by_step: list[StepEffects]


@dataclass(frozen=True, kw_only=True, repr=False)
class SequenceDiagnosis(Result, Findings):
    """What `diagnose` found in a log of sequences. The keys of result.json are its attributes."""

    no_verdict_reason: str | None
    testable_follow: dict[str, float]


if TYPE_CHECKING:
    # Which class a question returns depends on its log, which a type checker cannot know. So it sees every key.

    class AnyEvaluation(Evaluation, RegimeEvaluation): ...  # type: ignore[misc]

    class AnyLearning(Learning, RegimeLearning): ...  # type: ignore[misc]

    class AnyEffects(Effects, DoseEffects, InstrumentEffects, SequenceEffects): ...  # type: ignore[misc]

    class AnyDiagnosis(Diagnosis, SequenceDiagnosis): ...

else:
    AnyEvaluation, AnyLearning, AnyEffects, AnyDiagnosis = Evaluation, Learning, Effects, Diagnosis
