"""A neural policy on doubly robust scores."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.neural import WIDTH, Lesson
from logged_bandits.learners.task import Task

_DECAYS = np.array([1e-3, 1e-4])


@dataclass(kw_only=True)
class NetworkPolicy(Learner):
    """Two-layer networks that start from the outcome model's policy, then climb the doubly robust value."""

    name = "network"

    def learn(self, task: Task) -> Learned:
        from logged_bandits.nets.blocks import dense_layers
        from logged_bandits.nets.policy_losses import NETWORK
        from logged_bandits.nets.training import train

        lesson, seed = Lesson(task), task.models.seed
        sizes = lesson.rows["x"].shape[1], WIDTH, WIDTH, task.sample.n_actions
        start = dense_layers(np.random.default_rng(seed), (len(lesson.validating), len(_DECAYS)), sizes, 0.1)
        settings = {"rate": 1e-2, "decay": _DECAYS, "anchor": lesson.anchor}
        runs = train(NETWORK, start, lesson.rows, lesson.validating, settings, lesson.schedule(), seed)
        best, record, notices = lesson.select(runs, self.name, "decay", _DECAYS)
        return Learned(task.rule(lesson.network(runs.chosen(best), ("elu", "elu", "none"))), record, notices)
