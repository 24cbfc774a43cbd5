"""What should we do for each case, and is that really better than what we do now?"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from logged_bandits.base.effort import Effort
from logged_bandits.base.merging import total
from logged_bandits.base.wording import PER_UNIT
from logged_bandits.evaluation.row_scores import RowScores
from logged_bandits.learners.assessment import assess_policy
from logged_bandits.learners.base import Learner
from logged_bandits.learners.held_out import HeldOutColumns, score_holdout
from logged_bandits.learners.neural import ObjectiveName
from logged_bandits.learners.options import Costs, LearningOptions
from logged_bandits.learners.orders import Tested, typical_test
from logged_bandits.learners.outcome import OutcomePolicy
from logged_bandits.learners.procedure import LearningProcedure
from logged_bandits.learners.registry import LEARNERS
from logged_bandits.learners.tree_findings import leaf_gains, tree_stability
from logged_bandits.methods.method import Strengths
from logged_bandits.methods.split_log import SplitLog
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.policies.tree_sql import policy_as_sql
from logged_bandits.policies.tree_words import fallback_order
from logged_bandits.report.text import rules_text
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.holdout import USUAL_HOLDOUT, hold_out
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.storage.plain import as_json
from logged_bandits.workflows.common_findings import check_log, common_findings
from logged_bandits.workflows.comparing import Compared, Prepared
from logged_bandits.workflows.kinds import for_learning, loaded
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
from logged_bandits.workflows.records import AnyLearning, Learning, RegimeLearning
from logged_bandits.workflows.sequence_questions import learn_regime


@question("learn", AnyLearning)
def learn_policy(
    log: AnyLog | SequenceLog,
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
    follow: float | None = None,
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
) -> Learning | RegimeLearning:
    """Learn the best action for each case, and test that policy out of sample.

    By default, each block of rows tests a policy that was learned from the earlier blocks. With `holdout` or
    `refit=False`, for a tree, and for a streamed log, one policy is tested on a single split. Where `method` is a
    learner object, its own `effort`, `seed` and models apply unless they are given here.

    Args:
        log: The log, from `read_log` or `Log.from_arrays`.
        method: "auto", a method's name, or a learner such as `LinearPolicy(penalty=1)`.
        against: A baseline in place of current practice: an action, a column of actions, a model.zip, or any
            policy.
        by: A column whose subgroups each get an estimate, with a test that they differ.
        objective: For poem, norm-poem, deep-treat and dacpol: "doubly-robust" (the default) or "paper".
        strength: For the same methods: the strength of the penalty (lambda), or several to choose from.
        depth: For tree: its depth, from 1 to 3. The default is 2.
        min_leaf: For tree: the fewest training rows in a leaf. The default is 1%, and at least 20.
        time_limit: For tree: the seconds to search at depth 3. The default is 30.
        decide_on: The features that the policy may read. All features are still adjusted for.
        cost: By action, a number or a column. Other actions are free. For a dose, the cost of one unit of it.
        budget: The most that the mean cost per case may be.
        capacity: By action, the largest share of cases that may get it.
        outcome_worth: What a unit of outcome is worth, in the units of `cost`. The policy then maximises net
            benefit.
        also: The columns of other outcomes to report, such as harms. They are never features.
        at_most: By the column of another outcome, the most that its mean may be.
        at_least: By the column of another outcome, the least that its mean may be.
        cautious: Leave a case to current practice where overlap is poor or the gain is small.
        bandwidth: For doses: each dose is evaluated give or take this much. By default it follows from their
            spread.
        follow: For sequences: the share of the steps that the tested regime decides. By default it is 1 if the log
            can test that, and is otherwise chosen from the weights.
        gamma: Further strengths of unmeasured confounding, as odds ratios, to give bounds at.
        effort: "quick", "normal" (the default) or "thorough".
        holdout: The share of rows, or of clusters, that a single split keeps for the test: by default 0.3.
        refit: Whether the returned policy is fitted again on all rows. By default it is, unless `holdout` is given.
            A tree never is, nor a policy from a streamed log.
        outcome_model: A scikit-learn regressor or classifier, in place of the default outcome model.
        propensity_model: A scikit-learn classifier, in place of the default propensity model.
        sample_rows: The most rows that models are fitted on: by default 400,000, or fewer of a wide log. A larger
            log is streamed.
        seed: The seed of every random choice. The default is 0.
        threads: The number of threads: by default, one for each core. The answer does not depend on it.
        scheduler: A Dask scheduler's address, or a `distributed.Client`, whose workers then do the work.
        quiet: Show no progress.

    Returns:
        A result with the `policy`, and its `verdict`, `value` and `gain`.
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
    if isinstance(log, SequenceLog):
        with running(learner.threads, scheduler, quiet), log.opened(sample_rows, models.seed) as units:
            split = None if refit and holdout is None else share
            named = None if method == "auto" else learner
            return learn_regime(units, named, against, models, follow=follow, holdout=split, refit=refit)
    options = LearningOptions(
        learner=learner,
        chooses=method == "auto",
        cost=cost if isinstance(cost, Mapping) else {} if cost is None else {PER_UNIT: cost},
        budget=budget,
        capacity=capacity or {},
        outcome_worth=outcome_worth,
        at_most=at_most or {},
        at_least=at_least or {},
        cautious=cautious,
    )
    with running(learner.threads, scheduler, quiet):
        others = other_outcome_names(log, also, at_most, at_least)
        log = for_learning(log, options, decide_on, others)
        compared = Compared.of(log, {}, against=against, by=by, costs=options.cost.values())
        source = loaded(
            log,
            sample_rows,
            models.seed,
            others=others,
            reads=compared.columns,
            bandwidth=bandwidth,
            costs=options.cost,
        )
        given = compared.prepared(source)
        source = given.source.deciding_on(decide_on)
        procedure = source.log.space.procedure(source.log, options)
        set_aside = hold_out(source, share, models.seed, forward=refit and holdout is None, new=given.new_rows)
        return _learn_and_test(procedure, SplitLog.of(source, models, set_aside), given, models, gammas, refit=refit)


def _learn_and_test(
    procedure: LearningProcedure,
    split: SplitLog,
    given: Prepared,
    models: NuisanceModels,
    gammas: Sequence[float],
    *,
    refit: bool,
) -> Learning:
    modelled, log = split.modelled, split.log
    task = procedure.task(split, given.new_rows)

    def tested(split: SplitLog, *, refit: bool = False) -> Tested:
        fit = split.fit(procedure, task, refit=refit)
        baseline = given.baseline_for(split.rows.scored(log))
        scorer = procedure.scorer(split, fit, baseline=baseline, groups=given.groups)
        return Tested(split, fit, score_holdout(split, scorer, models.seed))

    first = tested(split, refit=refit)
    (split, fit, scored), orders = typical_test(first, (partial(tested, one) for one in split.in_other_orders()))
    if fit is not first.fit:
        fit = split.refitted(procedure, fit, first.fit.whole)
    behaviour = procedure.behaviour(fit, task, log, given.groups)
    policy = procedure.saved_policy(fit, log, scored.batch_hashes)

    checks = check_log(modelled)
    assessment, practice, notices = assess_policy(
        scored, fit, modelled, gammas=gammas, obstacle=checks.obstacle, refit_agreement=behaviour.refit_agreement
    )
    of_fitting = [
        notice for fitted in (*(block.fitted for block in fit.blocks), fit.saved) for notice in fitted.notices
    ]
    notices = [*split.notices, *of_fitting, *notices]
    common = common_findings(
        "learn", modelled, checks, models=models, current_practice=practice, unread=scored.unread, notices=notices
    )
    leaves = leaf_gains(policy, scored.totals.leaves, total(scored.totals.gains.values()), scored.rows.evidence)
    fallback = fallback_order(policy)
    return Learning(
        **vars(common),
        **vars(assessment),
        **vars(behaviour),
        method=policy.method,
        settings=fit.tested.learned.settings,
        effort=models.effort,
        test=split.rows.test,
        orders=orders,
        training_rows=len(fit.task.sample),
        refit=fit.refitted,
        candidates=fit.tested.candidates,
        decide_on=log.policy_features if log.withheld - log.baseline_columns else None,
        mixes_actions=fit.saved.learned.rule.mixes_actions,
        drivers=policy.recommender.drivers(log, models.seed),
        leaves=leaves,
        fallback_order=fallback,
        stability=tree_stability(fit, policy),
        rules=rules_text(as_json(leaves), fallback, log.roles.allowed_prefix) if leaves else None,
        sql=policy_as_sql(policy),
        policy=policy,
        row_scores=RowScores(modelled, HeldOutColumns(scored.scorer)),
    )
