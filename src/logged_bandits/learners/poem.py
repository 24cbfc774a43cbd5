"""POEM and Norm-POEM: counterfactual risk minimisation for a linear softmax policy (Swaminathan and Joachims)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from logged_bandits.learners.base import Learned
from logged_bandits.learners.neural import NeuralLearner, NeuralTask, ObjectiveName
from logged_bandits.learners.neural_runs import Grid, train_policy
from logged_bandits.learners.task import PolicyTask
from logged_bandits.methods.method import Strengths, strength_grid
from logged_bandits.predictors.linear import Linear

PAPER_MULTIPLES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
STANDARD_ERRORS = {"quick": (0, 2), "normal": (0, 1, 4), "thorough": (0, 0.5, 1, 2, 4, 8)}


def natural_strength(loss: np.ndarray) -> float:
    """The lambda at which the logging policy's objective is 0, for losses in [-1, 0]."""
    return float(-loss.mean() * np.sqrt(len(loss)) / (loss.std(ddof=1) or np.inf))


def paper_cap(propensity: np.ndarray) -> float:
    """The ratio of the 90th to the 10th percentile of the propensities, and at least e."""
    low, high = np.quantile(propensity, [0.1, 0.9])
    return float(max(high / low, math.e))


@dataclass(kw_only=True)
class POEM(NeuralLearner):
    """Minimise mean(u) + lambda sqrt(var(u) / n), where u is the loss times the clipped importance weight.

    That is `objective="paper"`. The default uses the outcome model as a control variate in u, and starts from
    its policy. `strength` (lambda) is chosen on validation rows unless it is given.
    """

    name = "poem"

    objective: ObjectiveName = "doubly-robust"
    strength: Strengths = None

    def learn(self, task: PolicyTask) -> Learned:
        from logged_bandits.nets.poem import SOFTMAX

        neural = NeuralTask(task, self.objective, alone=self.objective == "paper", tie=self._tested_tie)
        sample = task.sample
        rows = int(np.sum(~neural.validating[0]))
        if neural.paper:
            loss = -neural.unit_reward
            expected = np.zeros_like(neural.expected)
            usual = natural_strength(loss[~neural.validating[0]]) * np.array(PAPER_MULTIPLES)
        else:
            # Measured from each row's mean expectation, so that the penalty sees noise and not prognosis.
            level = neural.expected.mean(axis=1)
            loss = (level - task.reward) / neural.unit
            expected = (level[:, None] - neural.expected) / neural.unit
            usual = np.array(STANDARD_ERRORS[task.effort])
        strengths = strength_grid(self.strength, usual.tolist())
        # The papers' cap is below k for a uniform logger, which would clip every confident policy.
        cap = max(paper_cap(task.propensity), np.sqrt(rows), sample.n_actions)
        arrays = {"loss": loss, "expected": expected, "log_propensity": np.log(task.propensity)}
        start = neural.random_layers(len(strengths), (neural.rows["x"].shape[1], sample.n_actions), 0.0)
        settings = {
            "rate": 0.03,
            "decay": 0.0 if neural.paper else 1e-4,
            "strength": strengths,
            "log_cap": np.log(cap),
            "rows": rows,
        }
        # Large batches, since a variance or a ratio over a small one is another objective.
        schedule = neural.schedule(batch=4096 if neural.paper else 1024)._replace(steps=20)

        def linear(layers: Any) -> Linear:
            ((slopes, intercepts),) = layers
            return Linear(neural.scaler, slopes.mean(axis=0, dtype=float), intercepts.mean(axis=0, dtype=float))

        grid = Grid(self.name, "lambda", strengths)
        trained = train_policy(neural, SOFTMAX[self.name], start, grid, linear, settings, schedule, **arrays)
        return Learned(task.rule(trained.scorer), trained.record | {"weight_cap": cap}, trained.notices)


@dataclass(kw_only=True)
class NormPOEM(POEM):
    """POEM on the self-normalised risk, which a policy cannot lower by copying or avoiding the logged actions."""

    name = "norm-poem"
