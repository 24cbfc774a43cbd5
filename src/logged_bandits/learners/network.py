"""A neural policy on doubly robust scores."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from logged_bandits.learners.base import Learned
from logged_bandits.learners.neural import WIDTH, NeuralLearner, NeuralTask
from logged_bandits.learners.neural_runs import Grid, train_policy
from logged_bandits.learners.task import PolicyTask

_DECAYS = np.array([1e-3, 1e-4])


@dataclass(kw_only=True)
class NetworkPolicy(NeuralLearner):
    """Two-layer networks that start from the outcome model's policy, then climb the doubly robust value."""

    name = "network"

    def learn(self, task: PolicyTask) -> Learned:
        from logged_bandits.nets.policy_losses import NETWORK

        neural = NeuralTask(task, tie=self._tested_tie)
        sizes = neural.rows["x"].shape[1], WIDTH, WIDTH, task.sample.n_actions
        start = neural.random_layers(len(_DECAYS), sizes, 0.1)
        grid = Grid(self.name, "decay", _DECAYS)
        network_of = partial(neural.network, activations=("elu", "elu", "none"))
        trained = train_policy(neural, NETWORK, start, grid, network_of, {"rate": 1e-2, "decay": _DECAYS})
        return Learned(task.rule(trained.scorer), trained.record, trained.notices)
