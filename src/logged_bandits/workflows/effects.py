"""What does each action change, on average and for this case?"""

from typing import Any

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.base.errors import Notice
from logged_bandits.effects.base import EffectLearner
from logged_bandits.effects.drivers import drivers
from logged_bandits.effects.groups import Groups
from logged_bandits.effects.heterogeneity import SlopeSums
from logged_bandits.effects.reference import reference_action
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.effects.task import EffectTask
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.logs.holdout import check_share, hold_out
from logged_bandits.logs.log import Log
from logged_bandits.logs.streaming import AnyLog
from logged_bandits.methods.tuning import Strengths
from logged_bandits.nuisance.logging_policy import shows_every_propensity
from logged_bandits.parallel.progress import stage
from logged_bandits.results.result import Effects
from logged_bandits.workflows.averaging import Averaging, Totals
from logged_bandits.workflows.calibration import Calibrating, with_streamed_slopes
from logged_bandits.workflows.hidden_bias import Gammas, gammas_for, yardstick
from logged_bandits.workflows.options import checked_models, configured, running
from logged_bandits.workflows.recipe import recorded
from logged_bandits.workflows.rows import Rows


@recorded
def estimate_effects(
    log: AnyLog,
    *,
    method: str | EffectLearner = "auto",
    reference: object = None,
    by: str | None = None,
    criterion: str | None = None,
    distance: str | None = None,
    strength: Strengths = None,
    gamma: Gammas = None,
    effort: Effort | None = None,
    holdout: float = 0.3,
    refit: bool = True,
    outcome_model: Any = None,
    propensity_model: Any = None,
    effect_model: Any = None,
    sample_rows: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    quiet: bool = False,
) -> Effects:
    """Estimate average effects on all rows, and a model of each case's effects that is tested on held-out ones.

    Args:
        method: "auto", a method's name, or a learner such as `CausalGP(criterion="risk")`.
        reference: The action that effects are measured against. Default: one named like a control, or the first.
        by: A column for whose groups to give the average effects.
        criterion: For gp: "likelihood" (the default) or "risk".
        distance: For cfr: "wasserstein" (the default), "mmd" or "linear-mmd".
        strength: For cfr: alpha, or several to choose from.
        effect_model: For x, r and dr: a scikit-learn regressor for the second stage.

    The other arguments are those of `learn_policy`.
    """
    shared = {"effort": effort, "seed": seed, "outcome_model": outcome_model, "propensity_model": propensity_model}
    own = {"criterion": criterion, "distance": distance, "strength": strength, "effect_model": effect_model}
    learner = configured(method, EFFECT_LEARNERS, reference=reference, threads=threads, **own, **shared)
    models, gammas = checked_models(log, learner.models), gammas_for(log, gamma)
    check_share(holdout)

    with running(learner.threads, scheduler, quiet):
        held = Rows.of(log, sample_rows, models.seed)
        log, refit = held.log, refit and held.large is None
        base, groups = reference_action(log, learner.reference), None if by is None else Groups.of(log, by)
        split, notices = hold_out(log, holdout, models.seed, sampled_share=held.sampled_share)
        rows, (training, held_out) = held.modelled(models, outcomes=True, every_propensity=True), split.masks(log)
        assert rows.evidence.every_propensity is not None
        whole = EffectTask(log.sample, rows.evidence.every_propensity, base, models)
        with stage("Modelling each case's effects"):
            tested = learner.learn(whole.take(training))
        calibrating = Calibrating(tested.member.predictor, base, split)
        with stage("Testing them on held-out rows"):
            calibration = calibrating.in_memory(log, rows.evidence, models.seed)
            driving = drivers(tested.member.predictor, log.encoder, log.sample.x[held_out], models.seed)
        with stage("Refitting on all rows"):
            saved = learner.learn(whole) if refit else tested
        averaging = Averaging(base, groups, split if rows.large else None, int(training.sum()))
        streamed = rows.large is not None

        def summarise(part: Log, evidence: Evidence) -> tuple[Totals, tuple[int, SlopeSums] | None]:
            return averaging.totals(part, evidence), calibrating.of_batch(part, evidence) if streamed else None

        (totals, slopes), unread = rows.summed(summarise, [groups.column] if groups else [])
        if slopes:
            calibration = with_streamed_slopes(calibration, *slopes, rows)
        averages, average_notices = averaging.findings(totals, rows, gammas)
        checked, strengths = rows.checked(unread), yardstick(log)

    notices += [*tested.notices, *saved.notices, *average_notices]
    if log.propensity is not None and not shows_every_propensity(log):
        message = (
            "Only the logged action's propensity is recorded. The other actions' were estimated, for the effect model "
            "and the effects on the treated; the average effects use the recorded ones alone."
        )
        notices.append(Notice("other_propensities_estimated", message))
    used = np.flatnonzero(training | refit)
    return Effects(
        **rows.facts("effects", models.seed),
        **averages,
        warnings=list(dict.fromkeys([*checked.notices, *notices])),
        method=learner.name,
        settings=saved.settings,
        effort=models.effort,
        reference=log.actions[base],
        yardstick=strengths,
        diagnostics=checked.facts,
        calibration=calibration,
        drivers=driving,
        training_rows=int(training.sum()),
        holdout_rows=slopes[0] if slopes else int(held_out.sum()),
        refit=refit,
        model=saved.as_model(log, base, method=learner.name, rows=used, batch_hashes=totals.batch_hashes),
    )
