"""Training a policy's networks, and choosing among the runs: a setting of the method, then the tie to the teacher."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.learners.neural import NeuralTask
from logged_bandits.learners.task import errors_ahead
from logged_bandits.methods.method import divergence_notices
from logged_bandits.predictors.protocol import Predictor

if TYPE_CHECKING:
    from logged_bandits.nets.training import Objective, Params, Runs, Schedule

Scorer = TypeVar("Scorer", bound=Predictor)

_LOOSER_TIES = {"quick": (0.2, 0.0), "normal": (0.2, 0.0), "thorough": (0.3, 0.1, 0.03, 0.0)}
_LOOSENING_NEEDS = 2.0  # Standard errors, since the same rows pick the best tie and its best round.


class Grid(NamedTuple):
    method: str
    name: str  # Of the setting, in the result.
    values: np.ndarray


class Trained(NamedTuple, Generic[Scorer]):
    scorer: Scorer
    setting: int  # Its position in the grid.
    record: dict[str, Any]
    notices: list[Notice]


def train_policy(
    neural: NeuralTask,
    objective: "Objective",
    start: "Params",
    grid: Grid,
    scorer_of: Callable[["Params"], Scorer],
    settings: Mapping[str, Any],
    schedule: "Schedule | None" = None,
    **own_rows: np.ndarray,
) -> Trained[Scorer]:
    """Train at each setting, then train the best on with looser ties, and keep one if it clearly beats the teacher.

    `own_rows` add to the task's `rows`, or replace some.
    """
    from logged_bandits.nets.policy_losses import IMITATION_SHARE
    from logged_bandits.nets.training import train

    seed = neural.task.models.seed
    rows = neural.rows | own_rows
    schedule = schedule or neural.schedule()
    tie = 0.0 if neural.paper else 1.0
    runs = train(objective, start, rows, neural.validating, {**settings, "anchor": tie}, schedule, seed)
    best, record, notices = select_run(runs, grid, objective=neural.objective, unit=neural.unit)
    tied = Trained(scorer_of(runs.chosen(best)), best, record | {"tie": tie}, notices)
    if neural.paper or neural.tie == tie or runs.diverged[:, best].any():
        return tied

    ties = np.array(_LOOSER_TIES[neural.task.effort] if neural.tie is None else [neural.tie])
    kept = {name: value[best] if np.ndim(value) else value for name, value in settings.items()}
    resumed = schedule._replace(warm_up=0.0, start=IMITATION_SHARE)
    start = runs.repeated(best, len(ties))
    looser = train(objective, start, rows, neural.validating, {**kept, "anchor": ties}, resumed, seed)
    best_tie = int(looser.score.mean(axis=0).argmax())
    if looser.diverged[:, best_tie].any():
        return tied
    validating = np.concatenate([np.flatnonzero(fold) for fold in neural.validating])
    choices = (_validation_choices(neural, *run, scorer_of) for run in ((looser, best_tie), (runs, best)))
    z = errors_ahead(neural.task.sample.take(validating), neural.task.scores[validating], *choices)
    if neural.tie is None and z < _LOOSENING_NEEDS:
        return tied
    further = _curves(looser, best_tie, neural.unit)
    curves = {name: np.r_[values, further[name]] for name, values in record["curves"].items()}
    record |= {"tie": ties[best_tie], "curves": curves}
    return Trained(scorer_of(looser.chosen(best_tie)), best, record, notices)


def _validation_choices(
    neural: NeuralTask, runs: "Runs", setting: int, scorer_of: Callable[["Params"], Predictor]
) -> np.ndarray:
    """The actions that each member of the ensemble chooses for its own validation rows, joined in turn."""
    sample = neural.task.sample
    return np.concatenate(
        [
            neural.task.rule(scorer_of(runs.of_fold(fold, setting))).choose(sample.x[rows], sample.permitted[rows])
            for fold, rows in enumerate(neural.validating)
        ]
    )


def select_run(runs: "Runs", grid: Grid, *, objective: str, unit: float) -> tuple[int, dict[str, Any], list[Notice]]:
    """The setting with the best validation value, with a record of the runs. Diverged ones are left out."""
    sound = ~runs.diverged
    notices = divergence_notices(runs.diverged, grid.method)
    means = np.where(sound, runs.score, 0).sum(axis=0) / sound.sum(axis=0).clip(min=1)
    # A setting that lost a member is judged on other rows than the rest, so it is a last resort.
    best = int(np.where(sound.sum(axis=0) == sound.sum(axis=0).max(), means, -np.inf).argmax())
    record = {
        "objective": objective,
        grid.name: grid.values[best],
        "tried": [
            {grid.name: value, "validation_gain": gain * unit if finished else None}
            for value, gain, finished in zip(grid.values, means, sound.sum(axis=0), strict=True)
        ],
        "members": int(sound[:, best].sum()),
        "curves": _curves(runs, best, unit),
    }
    return best, record, notices


def _curves(runs: "Runs", setting: int, unit: float) -> dict[str, np.ndarray]:
    sound = ~runs.diverged[:, setting]
    return {
        "training_loss": runs.losses[sound, setting].mean(axis=0),
        "validation_gain": runs.scores[sound, setting].mean(axis=0) * unit,
    }
