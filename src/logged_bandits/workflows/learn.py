"""What should we do for each case, and is that really better than what we do now?"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from logged_bandits.base.effort import Effort
from logged_bandits.base.merging import total
from logged_bandits.base.wording import PER_UNIT
from logged_bandits.evaluation.row_scores import RowScores
from logged_bandits.learners.assessment import assess_policy
from logged_bandits.learners.base import Learner
from logged_bandits.learners.constraints import Constraints
from logged_bandits.learners.cost_options import Costs
from logged_bandits.learners.dose_procedure import DoseProcedure
from logged_bandits.learners.held_out import score_holdout
from logged_bandits.learners.item_procedure import ItemProcedure
from logged_bandits.learners.leaves import leaf_gains
from logged_bandits.learners.neural import ObjectiveName
from logged_bandits.learners.new_rows import on_new_rows_if_better
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.procedure import PolicyProcedure
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.tree_stability import tree_stability
from logged_bandits.methods.split_log import SplitLog
from logged_bandits.methods.tuning import Strengths
from logged_bandits.nuisance.dose_logging import with_bandwidth
from logged_bandits.policies.tree_sql import policy_as_sql
from logged_bandits.policies.tree_words import fallback_order
from logged_bandits.report.text import rules_text
from logged_bandits.results.plain import as_json
from logged_bandits.results.result import Learning
from logged_bandits.sources.events import by_item
from logged_bandits.sources.holdout import USUAL_HOLDOUT, hold_out
from logged_bandits.sources.source import LogSource
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.workflows.common_findings import check_log, common_findings
from logged_bandits.workflows.comparing import Compared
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


@question("learn")
def learn_policy(
    log: AnyLog,
    *,
    method: str | Learner = "auto",
    against: Any = None,
    by: str | None = None,
    objective: ObjectiveName | None = None,
    strength: Strengths = None,
    depth: int | None = None,
    min_leaf: int | None = None,
    time_limit: float | None = None,
    decide_on: Sequence[str] | str | None = None,
    cost: Costs | float | str | None = None,
    budget: float | None = None,
    capacity: Mapping[Any, float] | None = None,
    outcome_worth: float | None = None,
    also: Names = None,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    cautious: bool = False,
    bandwidth: float | None = None,
    gamma: Gammas = None,
    effort: Effort | None = None,
    holdout: float | None = None,
    refit: bool | None = None,
    outcome_model: Any = None,
    propensity_model: Any = None,
    sample_rows: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    quiet: bool = False,
) -> Learning:
    """Learn a policy, and test the learning forward: each block of rows scores what the earlier blocks taught.

    With `holdout` or `refit=False`, for a tree, and for a streamed log, one policy is tested on a single split.

    Args:
        method: "auto", a method's name, or a learner such as `LinearPolicy(penalty=1)`.
        against: As in `evaluate`, as are `by`, `also` and `bandwidth`.
        objective: For poem, norm-poem, deep-treat and dacpol: "doubly-robust" (the default) or "paper".
        strength: For the same methods: lambda, or several to choose from.
        depth: For tree, as are `min_leaf` and `time_limit`: see `TreePolicy`.
        decide_on: The features that the policy may read. All of them still adjust for confounding.
        cost: By action, a number or a column. Other actions are free. For a dose, the cost of one unit of it.
        budget: The most that the mean cost per case may be.
        capacity: By action, the largest share of cases that may get it.
        outcome_worth: What a unit of outcome is worth in the costs' units. With it, the policy maximises the net.
        at_most: By the column of another outcome, the most that its mean may be. `at_least` is the least.
        cautious: Leave a case to current practice where the log is too thin or the gain too small.
        gamma: Strengths of hidden confounding to give bounds at, beside the usual ones.
        effort: "quick", "normal" (the default) or "thorough".
        holdout: The share of rows, or of clusters, that a single split keeps for the test: by default 0.3.
        refit: Whether the returned policy is fitted again on all rows. By default it is, unless `holdout` is given.
            A tree never is, nor a policy from a streamed log.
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
    models = checked_models(learner.models)
    gammas = gammas_for(log, gamma)
    share = USUAL_HOLDOUT if holdout is None else holdout
    check_holdout(share)
    refit = learner.refits and (holdout is None if refit is None else refit)

    with running(learner.threads, scheduler, quiet):
        costs = cost if isinstance(cost, Mapping) else {} if cost is None else {PER_UNIT: cost}
        limits = {"cost": costs or None, "budget": budget, "capacity": capacity or None, "outcome_worth": outcome_worth}
        others = other_outcome_names(log, also, at_most, at_least)
        log, scores_items = _for_learner(log, learner, decide_on, limits | {"cautious": cautious or None}, others)
        compared = Compared.of(log, {}, against=against, by=by)
        source = LogSource.of(
            log, sample_rows, models.seed, reads=lambda top: [*costs.values(), *others, *compared.columns(top)]
        ).with_other_outcomes(others)
        given = compared.prepared(with_bandwidth(source, bandwidth, models.seed))
        source = given.source.deciding_on(decide_on)
        log = source.log
        procedure: Any = ItemProcedure(learner)
        if not scores_items:
            constraints = Constraints.of(
                log,
                cost=costs,
                budget=budget,
                capacity=capacity or {},
                outcome_worth=outcome_worth,
                at_most=at_most or {},
                at_least=at_least or {},
            )
            procedure = PolicyProcedure(
                learner=learner, chooses=method == "auto", constraints=constraints, cautious=cautious
            )
            procedure.check(log)
            procedure = DoseProcedure.of(learner, constraints, log) if log.roles.dose else procedure

        new_rows = given.new_rows
        set_aside = hold_out(source, share, models.seed, forward=refit and holdout is None, new=new_rows)
        split = SplitLog.of(source, models, set_aside)
        task = procedure.task(split)
        if scores_items:
            fit = split.fit(procedure, task, refit=refit)
        else:
            fit = split.fit(procedure, replace(task, is_new=new_rows), refit=refit, narrowed=on_new_rows_if_better)
        baseline = given.baseline_for(set_aside.scored(log))
        scored = score_holdout(split, procedure.scorer(split, fit, baseline=baseline, groups=given.groups))
        checks = check_log(split.modelled)
        behaviour = procedure.behaviour(fit, task, log, given.groups)
        assessment, practice, notices = assess_policy(
            scored,
            fit,
            split.modelled,
            gammas=gammas,
            obstacle=checks.obstacle,
            refit_agreement=behaviour.refit_agreement,
        )
        policy = procedure.saved_policy(fit, log, scored.batch_hashes)
        leaves = leaf_gains(policy, scored.totals.leaves, total(scored.totals.gains.values()), scored.rows.evidence)
        stability = tree_stability(fit, policy)
        of_fitting = [notice for block in fit.blocks for notice in block.fitted.notices] + [*fit.saved.notices]
        common = common_findings(
            "learn",
            split.modelled,
            checks,
            models=models,
            current_practice=practice,
            unread=scored.unread,
            notices=[*split.notices, *of_fitting, *notices],
        )

    fallback = fallback_order(policy)
    return Learning(
        **vars(common),
        **vars(assessment),
        **vars(behaviour),
        method=policy.method,
        settings=fit.tested.learned.settings,
        effort=models.effort,
        test=set_aside.test,
        training_rows=len(fit.task.sample),
        refit=fit.refitted,
        candidates=fit.tested.candidates,
        decide_on=log.policy_features if log.withheld - log.baseline_columns else None,
        mixes_actions=policy.mixes_actions,
        leaves=leaves,
        fallback_order=fallback,
        stability=stability,
        rules=rules_text(as_json(leaves), fallback, log.roles.allowed_prefix) if leaves else None,
        sql=policy_as_sql(policy),
        policy=policy,
        row_scores=RowScores(split.modelled, procedure.row_columns(scored.scorer, log)),
    )


def _for_learner(
    log: AnyLog,
    learner: Learner,
    decide_on: Sequence[str] | str | None,
    limits: Mapping[str, Any],
    others: Collection[str],
) -> tuple[AnyLog, bool]:
    """With whether one scorer is shared by items. Events stay positions for all that a catalogue would refuse."""
    if log.roles.items:
        return log, True
    own = (*limits.values(), *others, learner.outcome_model, learner.propensity_model)
    as_items = by_item(log, decide_on) if learner.takes_catalogues and all(one is None for one in own) else None
    return (log, False) if as_items is None else (as_items, True)
