"""What should we do for each case, and is that really better than what we do now?"""

from collections.abc import Mapping, Sequence
from typing import Any

from logged_bandits.base.effort import Effort
from logged_bandits.learners.assessment import assess_policy
from logged_bandits.learners.base import Learner
from logged_bandits.learners.behaviour import behaviour_of
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.held_out import score_holdout
from logged_bandits.learners.leaves import leaf_gains
from logged_bandits.learners.neural import ObjectiveName
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.procedure import PolicyProcedure
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.methods.split_log import SplitLog
from logged_bandits.methods.tuning import Strengths
from logged_bandits.policies.tree_sql import policy_as_sql
from logged_bandits.report.text import rules_text
from logged_bandits.results.plain import as_json
from logged_bandits.results.result import Learning
from logged_bandits.sources.source import LogSource
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.workflows.common_findings import check_log, common_findings
from logged_bandits.workflows.options import Gammas, check_holdout, checked_models, configured, gammas_for, running
from logged_bandits.workflows.recipe import recorded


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
    models = checked_models(log, learner.models)
    gammas = gammas_for(log, gamma)
    check_holdout(holdout)

    with running(learner.threads, scheduler, quiet):
        source = LogSource.of(log, sample_rows, models.seed, reads=lambda _: (cost or {}).values())
        source = source.deciding_on(decide_on)
        log = source.log
        constraints = Constraints.of(
            log, cost=cost or {}, budget=budget, capacity=capacity or {}, outcome_worth=outcome_worth
        )
        procedure = PolicyProcedure(
            learner=learner, chooses=method == "auto", constraints=constraints, cautious=cautious
        )
        procedure.check(log)

        split = SplitLog.of(source, models, holdout)
        task = procedure.task(split.modelled)
        fit = split.fit(procedure, task, refit=refit)
        scored = score_holdout(split, fit, constraints)
        checks = check_log(split.modelled)
        assessment = assess_policy(scored, fit, constraints, log, gammas=gammas, obstacle=checks.obstacle)
        behaviour = behaviour_of(fit, task, log.actions)
        policy = procedure.saved_policy(fit, log, scored.batch_hashes)
        leaves = leaf_gains(policy, scored.totals.leaves, scored.totals.policy, scored.rows.evidence)
        common = common_findings(
            "learn",
            split.modelled,
            checks,
            seed=models.seed,
            current_practice=assessment.current_practice,
            unread=scored.unread,
            notices=[*split.notices, *fit.tested.notices, *fit.saved.notices, *assessment.notices],
        )

    return Learning(
        **vars(common),
        method=policy.method,
        settings=fit.tested.learned.settings,
        effort=models.effort,
        verdict=assessment.verdict,
        no_verdict_reason=assessment.no_verdict_reason,
        value=assessment.value,
        gain=assessment.gain,
        best_action=log.actions[fit.tested.best_action],
        gain_over_best_action=assessment.gain_over_best_action,
        action_shares=behaviour.action_shares,
        effective_rows=assessment.effective_rows,
        unsupported_share=assessment.unsupported_share,
        training_rows=len(fit.task.sample),
        holdout_rows=assessment.holdout_rows,
        refit=fit.refitted,
        refit_agreement=behaviour.refit_agreement,
        candidates=fit.tested.choice.candidates,
        decide_on=log.policy_features if log.withheld else None,
        net_gain=assessment.net_gain,
        deferred_share=behaviour.deferred_share,
        mixes_actions=policy.mixes_actions,
        spending=assessment.spending,
        budget_curve=assessment.budget_curve,
        leaves=leaves,
        rules=rules_text(as_json(leaves)) if leaves else None,
        sql=policy_as_sql(policy),
        breakdown_gamma=assessment.sensitivity.breakdown_gamma if assessment.sensitivity else None,
        sensitivity=assessment.sensitivity,
        missing_outcome_bounds=assessment.missing_outcome_bounds,
        policy=policy,
    )
