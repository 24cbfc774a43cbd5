"""What should we do for each case, and is that really better than what we do now?"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from logged_bandits.base.chunks import row_chunks
from logged_bandits.base.effort import Effort
from logged_bandits.evaluation.intervals import Intervals, verdict_of
from logged_bandits.evaluation.notices import evidence_notices, precision_notices
from logged_bandits.evaluation.scores import HeldOutRows
from logged_bandits.evaluation.sensitivity import of_gain
from logged_bandits.learners.base import Learner
from logged_bandits.learners.caution import gaps_ahead
from logged_bandits.learners.constant import CONSTANT
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.neural import ObjectiveName
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.procedure import Fitted, PolicyProcedure
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.holdout import check_share, hold_out
from logged_bandits.logs.log import Log
from logged_bandits.logs.streaming import AnyLog
from logged_bandits.methods.tuning import Strengths
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.policies.policy import Policy
from logged_bandits.policies.rule import Rule
from logged_bandits.results.result import Learning
from logged_bandits.workflows.held_out import HeldOutScorer, Totals
from logged_bandits.workflows.hidden_bias import Gammas, gammas_for, yardstick
from logged_bandits.workflows.leaves import tree_findings
from logged_bandits.workflows.options import checked_models, configured, running
from logged_bandits.workflows.recipe import recorded
from logged_bandits.workflows.rows import Rows


@recorded
def learn_policy(
    log: AnyLog,
    *,
    method: str | Learner = "auto",
    objective: ObjectiveName | None = None,
    strength: Strengths = None,
    depth: int | None = None,
    min_leaf: int | None = None,
    time_limit: float | None = None,
    decide_on: Sequence[str] | str | None = None,
    cost: Mapping[Any, float | str] | None = None,
    budget: float | None = None,
    capacity: Mapping[Any, float] | None = None,
    outcome_worth: float | None = None,
    cautious: bool = False,
    gamma: Gammas = None,
    effort: Effort | None = None,
    holdout: float = 0.3,
    refit: bool = True,
    outcome_model: Any = None,
    propensity_model: Any = None,
    sample_rows: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    quiet: bool = False,
) -> Learning:
    """Set rows aside, learn and choose on the rest, and test the one winner on them once.

    Args:
        method: "auto", a method's name, or a learner such as `LinearPolicy(penalty=1)`.
        objective: For poem, norm-poem, deep-treat and dacpol: "doubly-robust" (the default) or "paper".
        strength: For the same methods: lambda, or several to choose from.
        depth: For tree, as are `min_leaf` and `time_limit`: see `TreePolicy`.
        decide_on: The features that the policy may read. All of them still adjust for confounding.
        cost: By action, a number or a column. Other actions are free.
        budget: The most that the mean cost per case may be.
        capacity: By action, the largest share of cases that may get it.
        outcome_worth: What a unit of outcome is worth in the costs' units. With it, the policy maximises the net.
        cautious: Leave a case to current practice where the log is too thin or the gain too small.
        gamma: Strengths of hidden confounding to give bounds at, beside the usual ones.
        effort: "quick", "normal" (the default) or "thorough".
        holdout: The share of rows, or of clusters, that is kept for the test.
        refit: Whether the returned policy is the winning method fitted again on all rows. A tree never is, nor a
            policy from a streamed log.
        sample_rows: As in `evaluate`, as is `scheduler`. Rows beyond these are streamed as held-out evidence.
        outcome_model: A scikit-learn regressor or classifier to use in place of ours.
        propensity_model: A scikit-learn classifier to use in place of ours.
        seed: 0 by default. Like `effort` and the models, it is the learner's own unless given here.
    """
    shared = {"effort": effort, "seed": seed, "outcome_model": outcome_model, "propensity_model": propensity_model}
    own = {"objective": objective, "strength": strength, "depth": depth, "min_leaf": min_leaf, "time_limit": time_limit}
    # For auto, the outcome method carries the shared options.
    known: dict[str, type[Learner]] = {"auto": OutcomePolicy, **LEARNERS}
    learner = configured(method, known, threads=threads, **own, **shared)
    models, gammas = checked_models(log, learner.models), gammas_for(log, gamma)
    check_share(holdout)

    with running(learner.threads, scheduler, quiet):
        held = Rows.of(log, sample_rows, models.seed)
        log = held.log
        deciding = log if decide_on is None else log.deciding_on(decide_on)
        constraints = Constraints.of(log, cost or {}, budget, capacity or {}, outcome_worth)
        procedure = PolicyProcedure(learner, method == "auto", constraints, cautious, refit and held.large is None)
        procedure.check(restricted=deciding is not log)
        split, notices = hold_out(log, holdout, models.seed, sampled_share=held.sampled_share)
        rows, training, costs = held.modelled(models, outcomes=False), split.masks(log).training, constraints.costs(log)

        whole = PolicyTask.of(
            log, rows.logging, models, deciding, constraints.limits.per_cost * costs if outcome_worth else None
        )
        fitted = procedure.fit(whole, training, costs, gaps_ahead(log, rows.logging))
        rule, task, refitted = fitted.tested.rule, fitted.task, fitted.saved is not fitted.tested

        hidden = frozenset(log.features) - set(deciding.features)
        scorer = HeldOutScorer(
            rule, fitted.untailored, task.outcome.predictor, hidden, constraints, split, len(task.sample)
        )
        tested = scorer.tested(log, rows.evidence)
        totals, unread = (
            rows.summed(scorer.of_batch, constraints.columns) if rows.large else (scorer.totals(tested), [])
        )
        evidence = _evidence(totals, tested, constraints, gammas, sampled=rows.large is not None)
        curve = constraints.budget_curve(rule, task.sample, costs[training], tested, models.seed)
        behaviour = _behaviour(fitted, deciding, costs, cautious=cautious)
        checked, strengths = rows.checked(unread), yardstick(log)

    prices = fitted.saved.rule.prices
    policy = Policy.of(
        deciding,
        fitted.saved.rule,
        method=fitted.choice.learner.name if fitted.choice.learner else CONSTANT,
        rows=np.flatnonzero(training | refitted),
        batch_hashes=totals.batch_hashes,
        costs=constraints.sources if prices and prices.per_cost else (),
    )
    assert totals.policy is not None
    intervals = Intervals.of(totals.policy, tested.evidence)
    notices += [*fitted.choice.notices, *fitted.tested.notices, *fitted.saved.notices, *precision_notices(intervals)]
    notices += evidence_notices("The learned policy", intervals, 0, range_known=log.known_range is not None)
    return Learning(
        **rows.facts("learn", models.seed),
        **evidence,
        **behaviour,
        **tree_findings(policy, totals.leaves or {}, totals.policy, tested.evidence),
        warnings=list(dict.fromkeys([*checked.notices, *notices])),
        yardstick=strengths,
        diagnostics=checked.facts,
        method=policy.method,
        settings=fitted.tested.settings,
        effort=models.effort,
        decide_on=None if deciding is log else deciding.features,
        best_action=log.actions[fitted.best_action],
        mixes_actions=policy.mixes_actions,
        budget_curve=curve,
        training_rows=len(task.sample),
        refit=refitted,
        candidates=fitted.choice.candidates,
        policy=policy,
    )


def _evidence(
    totals: Totals, tested: HeldOutRows, constraints: Constraints, gammas: list[float], *, sampled: bool
) -> dict[str, Any]:
    """The result's fields from the held-out rows, of which `tested` may be a sample."""
    assert totals.policy is not None
    assert totals.over_untailored is not None
    evidence, target = tested.evidence, tested.target
    intervals = Intervals.of(totals.policy, evidence)
    gain, unsupported = intervals.gains()[0], intervals.unsupported_share(0)
    verdict = verdict_of(gain, unsupported)
    bias = of_gain(evidence, target, 1 - target.sum(axis=1))
    sensitivity = bias.around(gain, gammas, sampled=sampled) if gammas else None
    return {
        "current_practice": intervals.current_practice(),
        "verdict": "not_shown" if verdict == "worse" else verdict,
        "value": intervals.value(0),
        "gain": gain,
        "net_gain": Intervals.of(totals.net, constraints.net(evidence, tested.costs)).gains()[0]
        if totals.net
        else None,
        "gain_over_best_action": Intervals.of(totals.over_untailored, evidence).gain_of_difference(0),
        "spending": constraints.spending(evidence, target, tested.costs),
        "effective_rows": totals.policy.weights[0].effective_rows,
        "unsupported_share": unsupported,
        "holdout_rows": totals.policy.rows.units,
        "breakdown_gamma": sensitivity.breakdown_gamma if sensitivity else None,
        "sensitivity": sensitivity,
    }


def _behaviour(fitted: Fitted, log: Log, costs: np.ndarray, *, cautious: bool) -> dict[str, Any]:
    """The result's fields on what the saved policy does with the rows in memory."""
    x, available, weight = log.sample.x, log.sample.available, log.sample.weight
    blocks = row_chunks(len(x))

    def choices(rule: Rule) -> np.ndarray:
        return np.vstack(parallel_map(lambda rows: rule.distribution(x[rows], available[rows], costs[rows]), blocks))

    as_saved, *as_tested = map(choices, dict.fromkeys((fitted.saved.rule, fitted.tested.rule)))
    return {
        "action_shares": dict(zip(log.actions, (weight @ as_saved / weight.sum()).tolist(), strict=True)),
        "deferred_share": float(np.average(1 - as_saved.sum(axis=1), weights=weight)) if cautious else None,
        "refit_agreement": float(np.mean(1 - np.abs(as_saved - as_tested[0]).max(axis=1))) if as_tested else None,
    }
