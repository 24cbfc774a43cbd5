"""The four questions, asked of a log of sequences."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logged_bandits.base.errors import InputError, Notice, by_kind, one_for_each_cause
from logged_bandits.base.estimate import Estimate
from logged_bandits.effects.task import reference_action
from logged_bandits.evaluation.baseline import Baseline, BaselineKind
from logged_bandits.evaluation.policy_kinds import Always
from logged_bandits.inference.tally import POLICY
from logged_bandits.learners.base import Learner
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.sequences.checks import StepSupport
from logged_bandits.sequences.comparing import RegimeBaseline, compare_regimes, practice_value
from logged_bandits.sequences.design import checked_follow
from logged_bandits.sequences.effects import single_step_effects
from logged_bandits.sequences.facts import SequenceFacts
from logged_bandits.sequences.fixed import Sequence as FixedSequence
from logged_bandits.sequences.learning import RegimeLearner
from logged_bandits.sequences.log import UnitSource
from logged_bandits.sequences.modelled import ModelledUnits
from logged_bandits.sequences.regimes import PRACTICE, GivenRegime
from logged_bandits.sequences.saving import rules_by_step, saved_regime
from logged_bandits.sequences.testing import learn_and_test
from logged_bandits.survival.figures import EventFigures, risks_of_survival
from logged_bandits.workflows.common_findings import log_facts
from logged_bandits.workflows.comparing import baseline_of
from logged_bandits.workflows.records import RegimeEvaluation, RegimeLearning, SequenceDiagnosis, SequenceEffects

_MOST_ACTIONS_THROUGHOUT = 30  # Each has models of its own at every step.


def evaluate_regimes(
    source: UnitSource, policies: Mapping[str, Any], against: Any, follow: float | None, models: NuisanceModels
) -> RegimeEvaluation:
    follow = checked_follow(follow) or 1.0
    regimes = [GivenRegime.of(name, policy, follow, source) for name, policy in policies.items()]
    baseline, kind = _baseline(against, source)
    modelled = ModelledUnits.of(source, models)
    found = compare_regimes(modelled, regimes, baseline)
    return RegimeEvaluation(
        **_findings("evaluate", modelled, found.practice, follow, found.support, found.notices),
        estimator="dr",
        policies=found.regimes,
        against=kind and baseline.name,
        baseline=kind and RegimeBaseline.of(kind, found.intervals[0]),
    )


def learn_regime(
    source: UnitSource,
    learner: Learner | None,
    against: Any,
    models: NuisanceModels,
    *,
    follow: float | None,
    holdout: float | None,
    refit: bool,
) -> RegimeLearning:
    """Without a `holdout`, the test is forward, and the saved regime is from all the units."""
    follow = checked_follow(follow)
    baseline, kind = _baseline(against, source)
    modelled = ModelledUnits.of(source, models)
    tested = learn_and_test(
        modelled,
        RegimeLearner.of(modelled, learner),
        baseline,
        follow=follow,
        holdout=holdout,
        refit=refit and source.buckets is None,
    )
    policy = saved_regime(source, tested)
    methods = zip(source.history.stages, tested.saved.methods, strict=True)
    return RegimeLearning(
        **_findings("learn", modelled, tested.practice, tested.follow, tested.support, tested.notices),
        **vars(tested.evidence),
        method=policy.method,
        methods_by_step=[method for stage, method in methods for _ in range(stage.first, stage.end)],
        effort=models.effort,
        test=tested.test,
        training_units=tested.training_units,
        training_rows=tested.training_rows,
        holdout_units=tested.holdout_units,
        holdout_rows=tested.holdout_rows,
        refit=tested.refit,
        action_shares=tested.action_shares,
        rules=rules_by_step(policy),
        against=kind and baseline.name,
        baseline=kind and RegimeBaseline.of(kind, tested.intervals),
        policy=policy,
    )


def sequence_effects(
    source: UnitSource, reference: object, follow: float | None, models: NuisanceModels
) -> SequenceEffects:
    follow = checked_follow(follow) or 1.0
    log = source.held.log
    if len(log.actions) > _MOST_ACTIONS_THROUGHOUT:
        raise InputError(
            f"With --step, effects takes up to {_MOST_ACTIONS_THROUGHOUT} actions, and the log has "
            f"{len(log.actions):,}. Merge similar ones, or compare two with evaluate --always A --against B."
        )
    base = reference_action(log, reference)
    modelled = ModelledUnits.of(source, models)
    regimes = _throughout(source, follow)
    found = compare_regimes(modelled, regimes, regimes[base])
    single = single_step_effects(modelled, base)
    values, effects = {}, {}
    for action, (label, intervals) in enumerate(zip(log.actions, found.intervals, strict=True)):
        values[label] = intervals.value(POLICY)
        if action != base:
            effects[label] = replace(intervals, sign=1).gain()
    if modelled.obstacle:
        values, effects = ({label: one.without_limits() for label, one in each.items()} for each in (values, effects))
    is_survival = source.reader.rows.outcomes.measure == "survival"
    return SequenceEffects(
        **vars(EventFigures.of_risks(risks_of_survival(values, effects, log.actions[base]) if is_survival else {})),
        **_findings("effects", modelled, found.practice, follow, found.support, found.notices),
        effort=models.effort,
        reference=log.actions[base],
        no_verdict_reason=modelled.obstacle,
        action_values=values,
        average_effects=effects,
        immediate_effects=single.immediate,
        lasting_effects=single.lasting,
        effects_by_step=single.by_step,
    )


def diagnose_sequences(source: UnitSource, models: NuisanceModels) -> SequenceDiagnosis:
    modelled = ModelledUnits.of(source, models)
    practice, of_practice, notices = practice_value(modelled)
    reaches, follows = {PRACTICE.name: of_practice}, {}
    commonest = np.argsort(-source.held.log.census.action_rows, kind="stable")[:_MOST_ACTIONS_THROUGHOUT]
    for action, given in enumerate(_throughout(source, 1.0)):
        if action in commonest:
            regime, reaches[given.name], found = modelled.checked(given, source.units)
            follows[given.policy.label] = modelled.testable_follow(regime, source.units)
            notices += found
    return SequenceDiagnosis(
        **_findings("diagnose", modelled, practice, None, modelled.support(reaches, source.units), notices),
        no_verdict_reason=modelled.obstacle,
        testable_follow=follows,
    )


def _throughout(source: UnitSource, follow: float) -> list[GivenRegime]:
    return [GivenRegime(f"always {label}", Always(label), follow) for label in source.held.log.actions]


def _baseline(against: Any, source: UnitSource) -> tuple[GivenRegime, BaselineKind | None]:
    """A baseline is followed throughout, whatever `follow` says of the regimes."""
    if against is None:
        return PRACTICE, None
    if isinstance(against, FixedSequence):
        found = Baseline(",".join(against.labels), "other", against)
    else:
        found = baseline_of(against, source.held.log)
    return GivenRegime.of(found.name, found.policy, 1.0, source), found.kind


def _findings(
    command: str,
    modelled: ModelledUnits,
    practice: Estimate,
    follow: float | None,
    support: list[StepSupport],
    notices: Sequence[Notice],
) -> dict[str, Any]:
    source = modelled.source
    log, census = source.held.log, source.counts.census
    about_log = by_kind(modelled.notices) | by_kind(one for one in notices if one.rows)
    return log_facts(command, log, modelled.models) | {
        "rows": census.cases,
        "sample_rows": None if source.buckets is None else log.cases,
        "clusters": None,
        "sequence": SequenceFacts.of(source),
        "units": source.units,
        "steps": source.history.steps,
        "follow": follow,
        "support_by_step": support,
        "success": source.design.options.get("success", log.roles.success),
        "outcome_range": modelled.steps.range,
        "compared_share": 1.0,
        "missing_outcomes": {},
        "adjusts_missing_outcomes": False,
        "yardstick": [],
        "diagnostics": None,
        "logged_rows": {label: int(rows) for label, rows in census.by_name(census.action_rows).items()},
        "current_practice": practice,
        "warnings": one_for_each_cause([*about_log.values(), *(one for one in notices if not one.rows)]),
    }
