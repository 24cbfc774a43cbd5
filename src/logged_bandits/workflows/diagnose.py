"""Can this log answer such questions at all?"""

from typing import Any

from logged_bandits.base.effort import Effort
from logged_bandits.evaluation.gains import current_practice
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.row_scores import RowScores
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.sequences.log import SequenceLog
from logged_bandits.sources.streaming import AnyLog
from logged_bandits.workflows.common_findings import check_log, common_findings
from logged_bandits.workflows.kinds import loaded
from logged_bandits.workflows.options import checked_models, running
from logged_bandits.workflows.question import question
from logged_bandits.workflows.records import AnyDiagnosis, Diagnosis, SequenceDiagnosis
from logged_bandits.workflows.sequence_questions import diagnose_sequences


@question("diagnose", AnyDiagnosis)
def diagnose(
    log: AnyLog | SequenceLog,
    *,
    outcome_model: Any = None,
    propensity_model: Any = None,
    effort: Effort = "normal",
    sample_rows: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
    quiet: bool = False,
) -> Diagnosis | SequenceDiagnosis:
    """Check a log's overlap, covariate balance, recorded propensities, drift and power.

    Args:
        log: The log, from `read_log` or `Log.from_arrays`.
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
        A result with `diagnostics`.
    """
    models = checked_models(NuisanceModels(effort, seed, outcome_model, propensity_model))
    with running(threads, scheduler, quiet):
        if isinstance(log, SequenceLog):
            with log.opened(sample_rows, seed) as units:
                return diagnose_sequences(units, models)
        modelled = ModelledLog.of(loaded(log, sample_rows, seed), models, outcomes=True)
        checks = check_log(modelled)
        practice = current_practice(modelled.evidence)
        common = common_findings("diagnose", modelled, checks, models=models, current_practice=practice)
    return Diagnosis(**vars(common), no_verdict_reason=checks.obstacle, row_scores=RowScores(modelled))
