"""A neural policy on doubly robust scores."""

from dataclasses import dataclass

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
        from logged_bandits.nets.blocks import dense_layers
        from logged_bandits.nets.policy_losses import NETWORK

        neural = NeuralTask(task, tie=self._tested_tie)
        seed = task.models.seed
        sizes = neural.rows["x"].shape[1], WIDTH, WIDTH, task.sample.n_actions
        start = dense_layers(np.random.default_rng(seed), (len(neural.validating), len(_DECAYS)), sizes, 0.1)
        trained = train_policy(
            neural,
            NETWORK,
            start,
            Grid(self.name, "decay", _DECAYS),
            lambda layers: neural.network(layers, ("elu", "elu", "none")),
            rows=neural.rows,
            settings={"rate": 1e-2, "decay": _DECAYS},
            schedule=neural.schedule(),
        )
        return Learned(task.rule(trained.scorer), trained.record, trained.notices)
