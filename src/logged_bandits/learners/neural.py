"""What the learners that train by gradient share: their rows and their folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.base.softmax import softmax
from logged_bandits.evaluation.theory import h_divergence
from logged_bandits.learners.base import Learner
from logged_bandits.learners.task import PolicyTask
from logged_bandits.logs.folds import assign_folds
from logged_bandits.parallel.threads import parallel_map
from logged_bandits.predictors.network import Activation, Layer, Network
from logged_bandits.predictors.scaler import Scaler

if TYPE_CHECKING:
    from logged_bandits.nets.training import Schedule

ObjectiveName = Literal["doubly-robust", "paper"]

WIDTH = 64
_VALIDATION_FOLDS = 4
_MEMBERS = {"quick": 1, "normal": 3, "thorough": 4}
_MOST_STEPS = {"quick": 500, "normal": 1000, "thorough": 3000}
_TEACHER_TEMPERATURE = 0.5  # In units of the mean gap between a row's best action and its average one.
_MOST_DIVERGENCE_ROWS = 10_000


@dataclass(kw_only=True)
class NeuralLearner(Learner):
    rivals_our_model = False
    fewest_rows_in_auto = 1200  # With fewer, the validation rows could hardly show a clear lead.

    _tested_tie: float | None = field(default=None, init=False, repr=False, compare=False)

    def for_refit(self, settings: dict[str, Any]) -> Self:
        """A learner with the tested tie to the outcome model's policy, and the tested strength if it has one."""
        tested = {"strength": settings["lambda"]} if "lambda" in settings else {}
        learner = replace(self, **tested)
        learner._tested_tie = settings.get("tie")
        return learner


@dataclass(frozen=True, eq=False)
class NeuralTask:
    """A task as arrays for the training loop. Each member of the ensemble validates on its own quarter of the rows."""

    task: PolicyTask
    objective: ObjectiveName = "doubly-robust"
    alone: bool = False  # One network in place of an ensemble.
    tie: float | None = None  # The pull towards the teacher, the outcome model's policy. By default, it is tuned.

    def __post_init__(self) -> None:
        check_objective(self.objective)

    @property
    def paper(self) -> bool:
        return self.objective == "paper"

    @cached_property
    def scaler(self) -> Scaler:
        return Scaler.fit(self.task.sample.x)

    @cached_property
    def validating(self) -> np.ndarray:
        fold = assign_folds(self.task.sample, _VALIDATION_FOLDS, seed=self.task.models.seed, purpose="networks")
        members = 1 if self.alone else _MEMBERS[self.task.effort]
        return fold == np.arange(members)[:, None]

    @cached_property
    def expected(self) -> np.ndarray:
        """(n, k) out-of-fold rewards."""
        return self.task.as_rewards(self.task.outcome.out_of_fold)

    @cached_property
    def unit(self) -> float:
        """The spread of the scores within a row. Dividing by it lets one set of settings serve any outcome."""
        return float(np.sqrt(self.task.scores.var(axis=1).mean())) or 1.0

    @property
    def unit_reward(self) -> np.ndarray:
        return on_unit_scale(self.task.reward)

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        from logged_bandits.nets.blocks import BARRED

        task = self.task
        sample = self.task.sample
        barred = np.where(task.allowed, 0.0, BARRED)
        test_scores = (task.scores - task.reward[:, None]) / self.unit
        visible = task.as_rewards(task.visible_outcome.out_of_fold)
        advantage = visible - visible.mean(axis=1, keepdims=True)
        temperature = _TEACHER_TEMPERATURE * advantage.max(axis=1).mean() or 1.0
        scores = test_scores
        if self.paper:
            scores = np.zeros_like(scores)
            scores[sample.logged] = self.unit_reward
        return {
            "x": self.scaler.transform(sample.x),
            "action": sample.action,
            "weight": sample.weight,
            "barred": barred,
            "scores": scores,
            "test_scores": test_scores,
            "teacher": softmax(advantage / temperature, task.allowed),
        }

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.task.models.seed)

    def random_layers(self, settings: int, sizes: Sequence[int], last_scale: float = 1.0) -> Any:
        """A start for every member and each of so many settings. Each call draws anew."""
        from logged_bandits.nets.blocks import dense_layers

        return dense_layers(self._rng, (len(self.validating), settings), sizes, last_scale)

    def schedule(self, batch: int = 128) -> "Schedule":
        from logged_bandits.nets.policy_losses import IMITATION_SHARE
        from logged_bandits.nets.training import Schedule

        steps = np.clip(len(self.task.sample) // 3, 200, _MOST_STEPS[self.task.effort])
        return Schedule(batch, int(steps // 50), steps=50, patience=6, warm_up=0.0 if self.paper else IMITATION_SHARE)

    def network(self, layers: Any, activations: Sequence[Activation]) -> Network:
        pairs = zip(layers, activations, strict=True)
        return Network(self.scaler, tuple(Layer(weights, bias, activation) for (weights, bias), activation in pairs))

    def balance(self, network: Network, depth: int, record: dict[str, Any]) -> dict[str, Any]:
        """The H-divergence of the features, and of the first member's representation after `depth` layers."""
        switched_off = record["lambda"] == 0 and len(record["tried"]) > 1
        if not self.task.reports:
            return {"adversary_switched_off": switched_off}
        sample = self.task.sample
        seed = self.task.models.seed
        shares = max(len(sample) // _MOST_DIVERGENCE_ROWS, 1)
        sample = sample.take(assign_folds(sample, shares, seed=seed, purpose="balance") == 0)
        z = replace(network, layers=network.layers[:depth]).member(0).predict(sample.x)
        before, after = parallel_map(
            lambda x: h_divergence(x, sample.action, sample.n_actions, cluster=sample.group, seed=seed), (sample.x, z)
        )
        return {"adversary_switched_off": switched_off, "divergence_before": before, "divergence_after": after}


def on_unit_scale(reward: np.ndarray) -> np.ndarray:
    """The logged rewards scaled from the worst (0) to the best (1), as the papers have them."""
    return (reward - reward.min()) / (np.ptp(reward) or 1.0)


def check_objective(objective: str) -> None:
    if objective not in ("doubly-robust", "paper"):
        raise InputError(f"--objective {objective!r} is not known. Choose 'doubly-robust' or 'paper'.")
