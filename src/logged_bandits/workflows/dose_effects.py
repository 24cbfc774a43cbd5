"""How does the outcome depend on the amount?"""

from logged_bandits.doses.curve import dose_curves
from logged_bandits.evaluation.modelled_log import ModelledLog
from logged_bandits.evaluation.row_scores import RowScores
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.nuisance.models import NuisanceModels
from logged_bandits.sources.source import LogSource
from logged_bandits.workflows.common_findings import check_log, common_findings
from logged_bandits.workflows.result import DoseEffects


def dose_effects(source: LogSource, models: NuisanceModels, by: str | None) -> DoseEffects:
    groups = None if by is None else Subgroups.of(source.log, by)
    modelled = ModelledLog.of(source, models, outcomes=True)
    checks = check_log(modelled)
    curves, practice, notices, unread = dose_curves(modelled, groups, obstacle=checks.obstacle)
    common = common_findings(
        "effects", modelled, checks, models=models, current_practice=practice, unread=unread, notices=notices
    )
    return DoseEffects(**vars(common), **vars(curves), effort=models.effort, row_scores=RowScores(modelled))
