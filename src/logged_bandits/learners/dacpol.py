"""DACPOL: domain-adversarial counterfactual policy learning (Atan, Zame and van der Schaar)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from logged_bandits.learners.base import Learned
from logged_bandits.learners.neural import WIDTH, NeuralLearner, NeuralTask, ObjectiveName
from logged_bandits.learners.neural_runs import Grid, train_policy
from logged_bandits.learners.task import PolicyTask
from logged_bandits.methods.method import Strengths, strength_grid

ADVERSARY_STRENGTHS = {"quick": (0, 0.3), "normal": (0, 0.3, 1), "thorough": (0, 0.1, 0.3, 1, 3)}


@dataclass(kw_only=True)
class DACPOL(NeuralLearner):
    """A policy on a representation that an adversary pushes to look as it would in a trial.

    With `objective="paper"` the policy loss is -k mean(y pi(a|z)), which uses no propensity. The adversary is
    rewarded for discarding confounders, so its `strength` (lambda) and the stopping round are chosen by doubly
    robust value on validation rows, with models of the full features. That loss changes with the outcome's zero:
    on [0, 1], as the slides have it, it rewards copying the commonest actions, so y is standardised unless
    `centre` is False.
    """

    name = "dacpol"

    objective: ObjectiveName = "doubly-robust"
    strength: Strengths = None
    centre: bool = True

    def learn(self, task: PolicyTask) -> Learned:
        from logged_bandits.nets import dacpol

        neural = NeuralTask(task, self.objective, tie=self._tested_tie)
        k = task.sample.n_actions
        strengths = strength_grid(self.strength, ADVERSARY_STRENGTHS[task.effort])
        layers = partial(neural.random_layers, len(strengths))
        start = {
            "representation": layers((neural.rows["x"].shape[1], WIDTH, WIDTH)),
            "policy": layers((WIDTH, k), 0.1),
            "domain": layers((WIDTH, WIDTH // 2, k), 0.1),
        }
        scores = neural.rows["scores"]
        if neural.paper:
            scores = np.zeros(task.scores.shape)
            scores[task.sample.logged] = paper_rewards(neural.unit_reward, centre=self.centre)
            scores *= k
        settings = {
            "rate": 2e-3 if neural.paper else 1e-2,
            "decay": 1e-4 if neural.paper else 3e-4,
            "strength": strengths,
        }
        network, _, record, notices = train_policy(
            neural,
            dacpol.DACPOL,
            start,
            Grid(self.name, "lambda", strengths),
            lambda params: neural.network([*params["representation"], *params["policy"]], ("elu", "elu", "none")),
            settings,
            scores=scores,
        )
        return Learned(task.rule(network), record | neural.balance(network, 2, record), notices)


def paper_rewards(unit_reward: np.ndarray, *, centre: bool) -> np.ndarray:
    """The y of the paper's policy loss. `DACPOL` says why it is standardised."""
    return (unit_reward - unit_reward.mean()) / (2 * unit_reward.std() or 1.0) if centre else unit_reward
