"""DACPOL: domain-adversarial counterfactual policy learning (Atan, Zame and van der Schaar)."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.learners.base import Learned, Learner
from logged_bandits.learners.neural import WIDTH, Lesson, ObjectiveName
from logged_bandits.learners.task import Task
from logged_bandits.models.tuning import Strengths, strength_grid

_STRENGTHS = {"quick": (0, 0.3), "normal": (0, 0.3, 1), "thorough": (0, 0.1, 0.3, 1, 3)}


@dataclass(kw_only=True)
class DACPOL(Learner):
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

    def learn(self, task: Task) -> Learned:
        from logged_bandits.nets import dacpol
        from logged_bandits.nets.blocks import dense_layers
        from logged_bandits.nets.training import train

        lesson, seed, k = Lesson(task, self.objective), task.models.seed, task.sample.n_actions
        strengths = strength_grid(self.strength, _STRENGTHS[task.budget])
        rng, shape = np.random.default_rng(seed), (len(lesson.validating), len(strengths))
        start = {
            "representation": dense_layers(rng, shape, (lesson.rows["x"].shape[1], WIDTH, WIDTH)),
            "policy": dense_layers(rng, shape, (WIDTH, k), 0.1),
            "domain": dense_layers(rng, shape, (WIDTH, WIDTH // 2, k), 0.1),
        }
        rows = lesson.rows
        if lesson.paper:
            reward, scores = lesson.unit_reward, np.zeros(task.scores.shape)
            scores[task.sample.logged] = (reward - reward.mean()) / (2 * reward.std() or 1.0) if self.centre else reward
            rows = {**rows, "scores": k * scores}
        settings = {
            "rate": 2e-3 if lesson.paper else 1e-2,
            "decay": 1e-4 if lesson.paper else 3e-4,
            "anchor": lesson.anchor,
            "strength": strengths,
        }
        runs = train(dacpol.DACPOL, start, rows, lesson.validating, settings, lesson.schedule(), seed)
        best, record, notices = lesson.select(runs, self.name, "lambda", strengths)
        params = runs.chosen(best)
        network = lesson.network([*params["representation"], *params["policy"]], ("elu", "elu", "none"))
        return Learned(task.rule(network), record | lesson.balance(network, 2, record), notices)
