"""A neural policy on doubly robust scores."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.learners.base import Learned
from logged_bandits.learners.neural import WIDTH, NeuralLearner, NeuralTask
from logged_bandits.learners.task import PolicyTask

_DECAYS = np.array([1e-3, 1e-4])


@dataclass(kw_only=True)
class NetworkPolicy(NeuralLearner):
    """Two-layer networks that start from the outcome model's policy, then climb the doubly robust value."""

    name = "network"

    def learn(self, task: PolicyTask) -> Learned:
        from logged_bandits.nets.blocks import dense_layers
        from logged_bandits.nets.policy_losses import NETWORK
        from logged_bandits.nets.training import train

        neural = NeuralTask(task)
        seed = task.models.seed
        sizes = neural.rows["x"].shape[1], WIDTH, WIDTH, task.sample.n_actions
        start = dense_layers(np.random.default_rng(seed), (len(neural.validating), len(_DECAYS)), sizes, 0.1)
        settings = {"rate": 1e-2, "decay": _DECAYS, "anchor": neural.anchor}
        runs = train(NETWORK, start, neural.rows, neural.validating, settings, neural.schedule(), seed)
        best, record, notices = neural.select(runs, self.name, "decay", _DECAYS)
        return Learned(task.rule(neural.network(runs.chosen(best), ("elu", "elu", "none"))), record, notices)
