"""What does each action change, on average and for this case?"""

from typing import Any

from logged_bandits.base.effort import Effort
from logged_bandits.doses.curve import dose_curves
from logged_bandits.doses.space import DoseSpace
from logged_bandits.effects.averages import average_effects
from logged_bandits.effects.base import EffectLearner, EffectProcedure
from logged_bandits.effects.calibration import calibrate
from logged_bandits.effects.extrapolation import extrapolation_notices
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.effects.scoring import score_effects
from logged_bandits.effects.task import EffectTask, reference_action
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.row_scores import RowScores
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.instruments.effects import complier_effects
from logged_bandits.instruments.received import OutcomeIfTreated
from logged_bandits.instruments.space import OfferSpace, received_in
from logged_bandits.methods.method import Strengths
from logged_bandits.methods.split_log import SplitLog
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.parallel.progress import stage
from logged_bandits.policies.drivers import drivers_of_effects
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.holdout import USUAL_HOLDOUT, hold_out
from logged_bandits.sources.source import LogSource
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.survival.figures import EventFigures
from logged_bandits.tables.labels import position_of
from logged_bandits.workflows.common_findings import check_log, common_findings
from logged_bandits.workflows.kinds import loaded
from logged_bandits.workflows.options import (
    Gammas,
    Names,
    check_holdout,
    checked_models,
    configured,
    gammas_for,
    other_outcome_names,
    running,
)
from logged_bandits.workflows.question import question
from logged_bandits.workflows.records import AnyEffects, DoseEffects, Effects, InstrumentEffects, SequenceEffects
from logged_bandits.workflows.sequence_questions import sequence_effects


@question("effects", AnyEffects)
def estimate_effects(
    log: AnyLog | SequenceLog,
    *,
    method: str | EffectLearner = "auto",
    reference: object = None,
    by: str | None = None,
    also: Names = None,
    criterion: str | None = None,
    distance: str | None = None,
    strength: Strengths = None,
    bandwidth: float | None = None,
    follow: float | None = None,
    gamma: Gammas = None,
    effort: Effort | None = None,
    holdout: float = USUAL_HOLDOUT,
    refit: bool = True,
    outcome_model: Any = None,
    propensity_model: Any = None,
    effect_model: Any = None,
    sample_rows: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    quiet: bool = False,
) -> Effects | DoseEffects | InstrumentEffects | SequenceEffects:
    """Estimate each action's average treatment effect (ATE), and a model of each case's effect (CATE).

    For doses, the result has the dose-response curve instead. For sequences, it has the effects of one action at
    every step, and at a single step. With an instrument, it has the effects of the offer and those on compliers.
    Those three kinds of result have no model.

    Args:
        log: The log, from `read_log` or `Log.from_arrays`.
        method: "auto", a method's name, or a learner such as `CausalGP(criterion="risk")`.
        reference: The action that effects are measured against. Default: one named like a control, or the first.
        by: A column whose subgroups each get an estimate, with a test that they differ.
        also: The columns of other outcomes to report, such as harms. They are never features.
        criterion: For gp: "likelihood" (the default) or "risk".
        distance: For cfr: "wasserstein" (the default), "mmd" or "linear-mmd".
        strength: For cfr: the strength of the penalty (alpha), or several to choose from.
        bandwidth: For doses: each dose is evaluated give or take this much. By default it follows from their
            spread.
        follow: For sequences: the share of the steps that a regime decides. Current practice decides the rest.
        gamma: Further strengths of unmeasured confounding, as odds ratios, to give bounds at.
        effort: "quick", "normal" (the default) or "thorough".
        holdout: The share of rows, or of clusters, that is kept to test the model of each case's effect.
        refit: Whether the returned model is fitted again on all rows.
        outcome_model: A scikit-learn regressor or classifier, in place of the default outcome model.
        propensity_model: A scikit-learn classifier, in place of the default propensity model.
        effect_model: For x, r and dr: a scikit-learn regressor for the second stage.
        sample_rows: The most rows that models are fitted on: by default 400,000, or fewer of a wide log. A larger
            log is streamed.
        seed: The seed of every random choice. The default is 0.
        threads: The number of threads: by default, one for each core. The answer does not depend on it.
        scheduler: A Dask scheduler's address, or a `distributed.Client`, whose workers then do the work.
        quiet: Show no progress.

    Returns:
        A result with `average_effects` and the `model`, an `EffectModel`; or with `dose_curve`, or
        `complier_effects`.
    """
    shared = {"effort": effort, "seed": seed, "outcome_model": outcome_model, "propensity_model": propensity_model}
    own = {"criterion": criterion, "distance": distance, "strength": strength, "effect_model": effect_model}
    learner = configured(method, EFFECT_LEARNERS, reference=reference, threads=threads, **own, **shared)
    models = checked_models(learner.models)
    gammas = gammas_for(log, gamma)
    check_holdout(holdout)

    with running(learner.threads, scheduler, quiet):
        if isinstance(log, SequenceLog):
            with log.opened(sample_rows, models.seed) as units:
                return sequence_effects(units, learner.reference, follow, models)
        others = other_outcome_names(log, also)
        source = loaded(
            log,
            sample_rows,
            models.seed,
            others=others,
            reads=lambda _: [by] if by else [],
            bandwidth=bandwidth,
            reference=learner.reference,
        )
        log = source.log
        if isinstance(log.space, DoseSpace):
            return _dose_effects(source, models, by)
        if isinstance(log.space, OfferSpace):
            return _instrument_effects(source, models, learner.reference, by)
        base = reference_action(log, learner.reference)
        groups = None if by is None else Subgroups.of(log, by)

        split = SplitLog.of(
            source, models, hold_out(source, holdout, models.seed), outcomes=True, every_propensity=True
        )
        modelled = split.modelled
        task = EffectTask.of(modelled.log, modelled.nuisances, models, base)
        fit = split.fit(EffectProcedure(learner), task, refit=refit)
        scored = score_effects(split, fit, groups)
        checks = check_log(modelled)
        averages, practice, notices = average_effects(
            scored.totals.averages, modelled, reference=base, groups=groups, gammas=gammas, obstacle=checks.obstacle
        )
        with stage("Testing each case's effects on held-out rows"):
            excess = modelled.evidence.excess(scored.totals.held_out_rows)
            calibration = calibrate(scored.held_out, scored.totals.slopes, log, excess=excess, seed=models.seed)
            held_out_cases = log.deciding.x[split.masks.held_out]
            driving = drivers_of_effects(fit.tested.member.predictor, log.policy_encoder, held_out_cases, models.seed)
        calibration = calibration.without_limits() if averages.no_verdict_reason else calibration
        model = fit.saved.as_model(
            log,
            base,
            method=learner.name,
            rows=fit.saved_rows,
            batch_hashes=scored.batch_hashes,
            common_effects=None if calibration.heterogeneity_shown else averages.leading(log.actions, log.sign),
        )
        extrapolated = extrapolation_notices(fit.saved.extrapolated, log.actions)
        common = common_findings(
            "effects",
            modelled,
            checks,
            models=models,
            current_practice=practice,
            unread=scored.unread,
            notices=[*split.notices, *fit.tested.notices, *fit.saved.notices, *extrapolated, *notices],
        )
        figures = EventFigures()
        if common.follow_up:
            figures = EventFigures.of(modelled, common.follow_up, averages, log.actions[base])

    return Effects(
        **vars(common),
        **vars(averages),
        **vars(figures),
        method=learner.name,
        settings=fit.saved.settings,
        effort=models.effort,
        reference=log.actions[base],
        calibration=calibration,
        drivers=driving,
        training_rows=len(fit.task.sample),
        holdout_rows=scored.totals.held_out_rows,
        refit=fit.refitted,
        model=model,
        row_scores=RowScores(modelled),
    )


def _dose_effects(source: LogSource, models: NuisanceModels, by: str | None) -> DoseEffects:
    groups = None if by is None else Subgroups.of(source.log, by)
    modelled = ModelledLog.of(source, models, outcomes=True)
    checks = check_log(modelled)
    curves, practice, notices, unread = dose_curves(modelled, groups, obstacle=checks.obstacle)
    common = common_findings(
        "effects", modelled, checks, models=models, current_practice=practice, unread=unread, notices=notices
    )
    return DoseEffects(**vars(common), **vars(curves), effort=models.effort, row_scores=RowScores(modelled))


def _instrument_effects(
    source: LogSource, models: NuisanceModels, reference: object, by: str | None
) -> InstrumentEffects:
    """`reference` may name a label of the instrument, of what was received, or of both."""
    log, received = source.log, received_in(source.log)
    names_received = position_of(reference, log.actions) is None and position_of(reference, received.labels) is not None
    base = reference_action(log, None if names_received else reference)
    groups = None if by is None else Subgroups.of(log, by)
    if_treated = OutcomeIfTreated(received)
    modelled = ModelledLog.of(source.with_derived_outcomes({if_treated.name: if_treated}), models, outcomes=True)
    checks = check_log(modelled)
    found, practice, notices, unread = complier_effects(modelled, base, groups, checks.obstacle)
    common = common_findings(
        "effects", modelled, checks, models=models, current_practice=practice, unread=unread, notices=notices
    )
    return InstrumentEffects(**vars(common), **vars(found), effort=models.effort, row_scores=RowScores(modelled))
