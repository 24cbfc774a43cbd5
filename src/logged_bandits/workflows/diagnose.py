"""Can this log answer such questions at all?"""

from typing import Any

from logged_bandits.core.log import Log
from logged_bandits.core.sample import Effort
from logged_bandits.diagnostics.check import Subject
from logged_bandits.diagnostics.registry import run_checks
from logged_bandits.engine.parallel import using_threads
from logged_bandits.engine.progress import showing_progress
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.evaluation.scores import doubly_robust
from logged_bandits.models.cross_fitting import Models
from logged_bandits.models.logging_policy import LoggingPolicy
from logged_bandits.workflows.hidden_bias import yardstick
from logged_bandits.workflows.options import checked_models
from logged_bandits.workflows.recipe import recorded
from logged_bandits.workflows.results import Diagnosis, log_facts


@recorded
def diagnose(
    log: Log,
    *,
    outcome_model: Any = None,
    propensity_model: Any = None,
    effort: Effort = "normal",
    seed: int = 0,
    threads: int | None = None,
    quiet: bool = False,
) -> Diagnosis:
    """Check overlap, balance, recorded propensities, drift and power. The arguments are those of `evaluate`."""
    models = checked_models(log, Models(effort, seed, outcome_model, propensity_model))
    with using_threads(threads), showing_progress(not quiet):
        logging = LoggingPolicy.of(log, models)
        evidence = Evidence.of(log, logging, models.cross_fit_outcomes(log.adjusting))
        checked, strengths = run_checks(Subject(log, logging, evidence.predicted)), yardstick(log)
    return Diagnosis(
        **log_facts(log, command="diagnose", seed=seed),
        current_practice=doubly_robust(evidence, 0.0 * evidence.supported).current_practice(),
        warnings=checked.notices,
        diagnostics=checked.facts,
        yardstick=strengths,
    )
