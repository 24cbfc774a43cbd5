"""POEM and Norm-POEM: counterfactual risk minimisation for a linear softmax policy (Swaminathan and Joachims)."""

import math
from dataclasses import dataclass

import numpy as np

from logged_bandits.core.predictors import Linear
from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.neural import Lesson, ObjectiveName
from logged_bandits.learners.task import Task
from logged_bandits.models.tuning import Strengths, strength_grid

PAPER_MULTIPLES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_STANDARD_ERRORS = {"quick": (0, 2), "normal": (0, 1, 4), "thorough": (0, 0.5, 1, 2, 4, 8)}


def natural_strength(loss: np.ndarray) -> float:
    """The lambda at which the logging policy's objective is 0, for losses in [-1, 0]."""
    return float(-loss.mean() * np.sqrt(len(loss)) / (loss.std(ddof=1) or np.inf))


def paper_cap(propensity: np.ndarray) -> float:
    """The ratio of the 90th to the 10th percentile of the propensities, and at least e."""
    low, high = np.quantile(propensity, [0.1, 0.9])
    return float(max(high / low, math.e))


@dataclass(kw_only=True)
class POEM(Learner):
    """Minimise mean(u) + lambda sqrt(var(u) / n), where u is the loss times the clipped importance weight.

    That is `objective="paper"`. The default uses the outcome model as a control variate in u, and starts from
    its policy. `strength` (lambda) is chosen on validation rows unless it is given.
    """

    name = "poem"

    objective: ObjectiveName = "doubly-robust"
    strength: Strengths = None

    def learn(self, task: Task) -> Learned:
        from logged_bandits.nets.blocks import dense_layers
        from logged_bandits.nets.poem import SOFTMAX
        from logged_bandits.nets.training import train

        lesson, sample, seed = (
            Lesson(task, self.objective, alone=self.objective == "paper"),
            task.sample,
            task.models.seed,
        )
        rows = int(np.sum(~lesson.validating[0]))
        if lesson.paper:
            loss, expected = -lesson.unit_reward, np.zeros_like(lesson.expected)
            usual = natural_strength(loss[~lesson.validating[0]]) * np.array(PAPER_MULTIPLES)
        else:
            # Measured from each row's mean expectation, so that the penalty sees noise and not prognosis.
            level = lesson.expected.mean(axis=1)
            loss, expected = (
                (level - task.reward) / lesson.unit,
                (level[:, None] - lesson.expected) / lesson.unit,
            )
            usual = np.array(_STANDARD_ERRORS[task.budget])
        strengths = strength_grid(self.strength, usual.tolist())
        # The papers' cap is below k for a uniform logger, which would clip every confident policy.
        cap = max(paper_cap(task.propensity), np.sqrt(rows), sample.n_actions)
        arrays = {**lesson.rows, "loss": loss, "expected": expected, "log_propensity": np.log(task.propensity)}
        shape = len(lesson.validating), len(strengths)
        start = dense_layers(np.random.default_rng(seed), shape, (arrays["x"].shape[1], sample.n_actions), 0.0)
        settings = {
            "rate": 0.03,
            "decay": 0.0 if lesson.paper else 1e-4,
            "anchor": lesson.anchor,
            "strength": strengths,
            "log_cap": np.log(cap),
            "rows": rows,
        }
        # Large batches, since a variance or a ratio over a small one is another objective.
        schedule = lesson.schedule(batch=4096 if lesson.paper else 1024)._replace(steps=20)
        runs = train(SOFTMAX[self.name], start, arrays, lesson.validating, settings, schedule, seed)
        best, record, notices = lesson.select(runs, self.name, "lambda", strengths)
        ((slopes, intercepts),) = runs.chosen(best)
        linear = Linear(lesson.scaler, slopes.mean(axis=0, dtype=float), intercepts.mean(axis=0, dtype=float))
        return Learned(task.rule(linear), record | {"weight_cap": cap}, notices)


@dataclass(kw_only=True)
class NormPOEM(POEM):
    """POEM on the self-normalised risk, which a policy cannot lower by copying or avoiding the logged actions."""

    name = "norm-poem"
