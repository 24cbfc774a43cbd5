"""Can this log answer such questions at all?"""

from typing import Any

from logged_bandits.base.effort import Effort
from logged_bandits.evaluation.scores import doubly_robust
from logged_bandits.logs.streaming import AnyLog
from logged_bandits.nuisance.cross_fitting import NuisanceModels
from logged_bandits.results.result import Diagnosis
from logged_bandits.workflows.hidden_bias import yardstick
from logged_bandits.workflows.options import checked_models, running
from logged_bandits.workflows.recipe import recorded
from logged_bandits.workflows.rows import Rows


@recorded
def diagnose(
    log: AnyLog,
    *,
    outcome_model: Any = None,
    propensity_model: Any = None,
    effort: Effort = "normal",
    sample_rows: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
    quiet: bool = False,
) -> Diagnosis:
    """Check overlap, balance, recorded propensities, drift and power. The arguments are those of `evaluate`."""
    models = checked_models(log, NuisanceModels(effort, seed, outcome_model, propensity_model))
    with running(threads, scheduler, quiet):
        rows = Rows.of(log, sample_rows, seed).modelled(models, outcomes=True)
        checked, strengths = rows.checked([]), yardstick(rows.log)
    return Diagnosis(
        **rows.facts("diagnose", seed),
        current_practice=doubly_robust(rows.evidence, 0.0 * rows.evidence.supported).current_practice(),
        warnings=checked.notices,
        diagnostics=checked.facts,
        yardstick=strengths,
    )
