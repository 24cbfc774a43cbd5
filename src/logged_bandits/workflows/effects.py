"""What does each action change, on average and for this case?"""

from typing import Any

import numpy as np

from logged_bandits.core.errors import InputError, Notice
from logged_bandits.core.labels import natural_order
from logged_bandits.core.log import Log
from logged_bandits.core.results import ActionCalibration, Calibration, GroupEffects
from logged_bandits.core.sample import Effort
from logged_bandits.diagnostics.check import Subject
from logged_bandits.diagnostics.registry import run_checks
from logged_bandits.effects.averages import contrast, effect_on_treated
from logged_bandits.effects.base import EffectLearner
from logged_bandits.effects.drivers import drivers
from logged_bandits.effects.heterogeneity import HeldOut, calibration_slope, quantile_groups, targeting
from logged_bandits.effects.reference import reference_action
from logged_bandits.effects.registry import EFFECT_LEARNERS
from logged_bandits.effects.study import Study
from logged_bandits.engine.parallel import using_threads
from logged_bandits.engine.progress import showing_progress, stage
from logged_bandits.evaluation.evidence import Evidence, doubly_robust_scores
from logged_bandits.evaluation.sensitivity import HiddenBias
from logged_bandits.models.logging_policy import LoggingPolicy
from logged_bandits.models.tuning import Strengths
from logged_bandits.workflows.doubts import evidence_notices
from logged_bandits.workflows.hidden_bias import Gammas, gammas_for, yardstick
from logged_bandits.workflows.holdout import hold_out
from logged_bandits.workflows.options import checked_models, configured
from logged_bandits.workflows.recipe import recorded
from logged_bandits.workflows.results import Effects, log_facts

_MOST_GROUPS, _MOST_VALUES_OF_NUMBER = 50, 8


@recorded
def estimate_effects(
    log: Log,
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
    seed: int | None = None,
    threads: int | None = None,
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
    base, groups = reference_action(log, learner.reference), {} if by is None else _groups(log, by)
    held_out, notices = hold_out(log, holdout, models.seed)

    with using_threads(learner.threads), showing_progress(not quiet):
        logging = LoggingPolicy.of(log, models)
        whole = Study(log.sample, logging.every_propensity(log, models), base, models)
        evidence = Evidence.of(log, logging, models.cross_fit_outcomes(log.adjusting))
        with stage("Modelling each case's effects"):
            tested = learner.learn(whole.take(~held_out))
        with stage("Testing them on held-out rows"):
            test = evidence.take(held_out)
            predicted = whole.against_reference(tested.member.predictor.predict(test.sample.x))
            calibration = _calibration(log, test, predicted, base, models.seed)
            driving = drivers(tested.member.predictor, log.encoder, test.sample.x, models.seed)
        with stage("Refitting on all rows"):
            saved = learner.learn(whole) if refit else tested
        checked, strengths = run_checks(Subject(log, logging, evidence.predicted)), yardstick(log)

    others = {log.actions[action]: action for action in whole.others}
    contrasts = {label: contrast(evidence, action, base) for label, action in others.items()}
    averages = {label: intervals.difference(0, 1, 2) for label, intervals in contrasts.items()}
    one_hot = np.eye(len(log.actions))
    sensitivity = {
        label: HiddenBias(evidence, one_hot[[a]] - one_hot[[base]]).around(averages[label], gammas, either_sign=True)
        if gammas
        else None
        for label, a in others.items()
    }
    notices += [*tested.notices, *saved.notices]
    for label, intervals in contrasts.items():
        for policy, name in ((1, label), (2, log.actions[base])):
            notices += evidence_notices(
                f"Giving {name!r} to all", intervals, policy, range_known=log.known_range is not None
            )
    if log.propensity is not None and log.all_propensities is None and np.ptp(whole.propensities) > 0:
        message = (
            "Only the logged action's propensity is recorded. The other actions' were estimated, for the effect model "
            "and the effects on the treated; the average effects use the recorded ones alone."
        )
        notices.append(Notice("other_propensities_estimated", message))
    return Effects(
        **log_facts(log, command="effects", seed=models.seed),
        current_practice=next(iter(contrasts.values())).current_practice(),
        warnings=list(dict.fromkeys([*checked.notices, *notices])),
        method=learner.name,
        settings=saved.settings,
        effort=models.effort,
        reference=log.actions[base],
        average_effects=averages,
        breakdown_gamma={label: one.breakdown_gamma if one else None for label, one in sensitivity.items()},
        sensitivity=sensitivity,
        yardstick=strengths,
        diagnostics=checked.facts,
        effects_on_treated={
            label: effect_on_treated(evidence, whole.propensities, a, base) for label, a in others.items()
        },
        unsupported_shares={
            label: 1 - np.average(evidence.supported[:, [a, base]].all(axis=1), weights=log.sample.weight)
            for label, a in others.items()
        },
        calibration=calibration,
        drivers=driving,
        by=None if by is None else log.table.require(by, "--by"),
        effects_by=[
            GroupEffects(
                group=name,
                rows=int(rows.sum()),
                effects={
                    label: contrast(evidence.take(rows), a, base).difference(0, 1, 2) for label, a in others.items()
                },
            )
            for name, rows in groups.items()
        ],
        training_rows=int(np.sum(~held_out)),
        holdout_rows=int(held_out.sum()),
        refit=refit,
        model=saved.as_model(log, base, method=learner.name, rows=np.flatnonzero(~held_out | refit)),
    )


def _calibration(log: Log, test: Evidence, predicted: np.ndarray, reference: int, seed: int) -> Calibration:
    """Rows without support for both actions are left out: their scores would only repeat a model's guess."""
    assert test.predicted is not None
    scores, sample = doubly_robust_scores(test.sample, test.propensity, test.predicted), test.sample
    held_out, actions = [], {}
    for action, label in enumerate(log.actions):
        if action == reference:
            continue
        rows = HeldOut(scores[:, action] - scores[:, reference], predicted[:, action], sample.weight, sample.group)
        rows = rows.take(test.supported[:, action] & test.supported[:, reference])
        held_out.append(rows)
        groups, spread = quantile_groups(rows)
        benefit = rows._replace(observed=log.sign * rows.observed, predicted=log.sign * rows.predicted)
        ranking = targeting(benefit, seed) if rows.varies else None
        actions[label] = ActionCalibration(
            rows=len(rows.observed),
            slope=calibration_slope([rows]),
            groups=groups,
            top_minus_bottom=spread,
            **(vars(ranking) if ranking else {}),
        )
    slope = calibration_slope(held_out)
    return Calibration(slope=slope, heterogeneity_shown=bool(slope.low is not None and slope.low > 0), actions=actions)


def _groups(log: Log, given: str) -> dict[str, np.ndarray]:
    """A mask for each level of a category, or each quarter of a number or date."""
    table = log.table
    column = table.require(given, "--by")
    if column in (log.roles.action, log.roles.outcome):
        raise InputError(f"--by {column!r} is the action or the outcome. Name a column that was known beforehand.")
    kind, labels = table.kind(column), table.labels(column)
    if kind == "category" or len(labels.names) <= _MOST_VALUES_OF_NUMBER:
        if len(labels.names) > _MOST_GROUPS:
            raise InputError(
                f"--by {column!r} has {len(labels.names):,} values. Name a column with at most {_MOST_GROUPS}."
            )
        groups = {name: labels.codes == labels.names.index(name) for name in sorted(labels.names, key=natural_order)}
    else:
        values = (table.days(column) if kind == "date" else table.numbers(column)).values
        band = np.searchsorted(np.nanquantile(values, [0.25, 0.5, 0.75], method="lower"), values)
        groups = {}
        for rows in ((band == one) & ~np.isnan(values) for one in range(4)):
            if rows.any():
                ends = (values[rows].min(), values[rows].max())
                written = [str(np.datetime64(int(end), "D")) if kind == "date" else f"{end:.6g}" for end in ends]
                groups[" to ".join(dict.fromkeys(written))] = rows
    missing = ~np.any([np.zeros(len(table), bool), *groups.values()], axis=0)
    return groups | ({"(missing)": missing} if missing.any() else {})
