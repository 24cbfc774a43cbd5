"""How many rows would it take to show this policy's gain, and what would exploring cost?"""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from logged_bandits.base.effort import Effort
from logged_bandits.base.errors import InputError
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.policy_evidence import compare_policies
from logged_bandits.evaluation.policy_kinds import Always, PolicyColumn, PolicyProbability
from logged_bandits.evaluation.policy_scoring import score_policies
from logged_bandits.evaluation.row_scores import RowScores
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.planning.sizes import planned_sizes
from logged_bandits.policies.exploration import checked_share
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.streaming import AnyLog, checked_log
from logged_bandits.workflows.common_findings import check_log, common_findings
from logged_bandits.workflows.comparing import Compared
from logged_bandits.workflows.kinds import loaded
from logged_bandits.workflows.options import checked_models, running
from logged_bandits.workflows.question import question
from logged_bandits.workflows.records import Plan


@question("plan", Plan)
def plan(
    log: AnyLog | SequenceLog,
    policy: Any,
    *,
    against: Any = None,
    explore: float = 0.1,
    detect: float | None = None,
    outcome_model: Any = None,
    propensity_model: Any = None,
    effort: Effort = "normal",
    sample_rows: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
    quiet: bool = False,
) -> Plan:
    """Work out the rows that an A/B test, or a log with exploration, needs to show a policy's gain with 80% power.

    Args:
        log: The log, from `read_log` or `Log.from_arrays`.
        policy: Any policy that `evaluate` takes, except a `PolicyProbability`. Give it alone, or in a dict by its
            name.
        against: A baseline in place of current practice: an action, a column of actions, a model.zip, or any
            policy.
        explore: The share of cases on which the next log would explore.
        detect: The gain to plan for, in the outcome's units. By default it is the one that this log suggests.
        outcome_model: A scikit-learn regressor or classifier, in place of the default outcome model.
        propensity_model: A scikit-learn classifier, in place of the default propensity model.
        effort: "quick", "normal" (the default) or "thorough".
        sample_rows: The most rows that models are fitted on: by default 400,000, or fewer of a wide log. A larger
            log is streamed.
        seed: The seed of every random choice. The default is 0.
        threads: The number of threads: by default, one for each core. The answer does not depend on it.
        scheduler: A Dask scheduler's address, or a `distributed.Client`, whose workers then do the work.
        quiet: Show no progress.

    Returns:
        A result with `rows_needed`.
    """
    log = checked_log(log)
    models = checked_models(NuisanceModels(effort, seed, outcome_model, propensity_model))
    explore = checked_share(explore)
    if detect is not None and not (isinstance(detect, Real) and 0 < detect < np.inf):
        raise InputError(f"--detect {detect!r} is not a gain. Give a number above 0, also under --minimize.")
    policies = _by_name(policy)

    with running(threads, scheduler, quiet):
        compared = Compared.of(log, policies, against=against, by=None)
        given = compared.prepared(loaded(log, sample_rows, seed, reads=compared.columns))
        baseline = given.baseline_for(np.ones(given.source.log.cases, bool))
        modelled = ModelledLog.of(
            given.source,
            models,
            outcomes=True,
            every_propensity=log.roles.space.compares_labels,
        )
        scored = score_policies(modelled, given.policies, given.targets, ["dr"], baseline=baseline, groups=None)
        checks = check_log(modelled)
        comparison = compare_policies(modelled, scored, estimator="dr", gammas=[], seed=seed, obstacle=checks.obstacle)
        sizes, notices = planned_sizes(
            modelled, scored, comparison, models=models, obstacle=checks.obstacle, explore=explore, detect=detect
        )
        common = common_findings(
            "plan",
            modelled,
            checks,
            models=models,
            current_practice=comparison.current_practice,
            unread=scored.unread,
            notices=notices,
            with_yardstick=False,
        )
    return Plan(**vars(common), **vars(sizes), row_scores=RowScores(modelled))


def _by_name(policy: Any) -> Mapping[str, Any]:
    name = f"always {policy.label}" if isinstance(policy, Always) else "the policy"
    policies = (
        policy if isinstance(policy, Mapping) else {policy.column if isinstance(policy, PolicyColumn) else name: policy}
    )
    if len(policies) != 1:
        raise InputError(f"A plan is for one policy, and {len(policies)} were given. Give a second as --against.")
    if any(isinstance(one, PolicyProbability) for one in policies.values()):
        raise InputError(
            "A plan needs the policy's actions, and --policy-probability gives none. Give a column of them."
        )
    return policies
