"""Deep-Treat (Atan, Jordon and van der Schaar)."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from logged_bandits.learners.base import Learned
from logged_bandits.learners.neural import WIDTH, NeuralLearner, NeuralTask, ObjectiveName
from logged_bandits.learners.neural_runs import Grid, train_policy
from logged_bandits.learners.task import PolicyTask
from logged_bandits.methods.method import Strengths, strength_grid

_STRENGTHS = {"quick": (0, 1), "normal": (0, 0.1, 1), "thorough": (0, 0.1, 1, 10)}
_WIDEST_CODE = 32


@dataclass(kw_only=True)
class DeepTreat(NeuralLearner):
    """An autoencoder whose code hides the logged action with weight `strength` (lambda), then a policy on that code.

    With `objective="paper"` the policy maximises mean(pi(a|z) y / q(a|z)), where q is a logistic model of the
    action given the code. Lambda is chosen by doubly robust value on validation rows.
    """

    name = "deep-treat"

    objective: ObjectiveName = "doubly-robust"
    strength: Strengths = None

    def learn(self, task: PolicyTask) -> Learned:
        from logged_bandits.nets.deep_treat import AUTOENCODER, POLICY_ON_CODE
        from logged_bandits.nets.training import train

        neural = NeuralTask(task, self.objective, alone=self.objective == "paper", tie=self._tested_tie)
        seed = task.models.seed
        sample = task.sample
        strengths = strength_grid(self.strength, _STRENGTHS["thorough" if neural.paper else task.effort])
        layers = partial(neural.random_layers, len(strengths))
        x = neural.rows["x"]
        schedule = neural.schedule()
        code = min(max(x.shape[1], 1), _WIDEST_CODE)
        start = {
            "encoder": layers((x.shape[1], WIDTH, code)),
            "decoder": layers((code, WIDTH, x.shape[1])),
            "logger": layers((code, sample.n_actions), 0.0),
        }
        frequencies = np.bincount(sample.action, sample.weight, sample.n_actions) / sample.weight.sum()
        rows = {
            "x": x,
            "action": sample.action,
            "weight": sample.weight,
            "frequencies": np.tile(frequencies, (len(x), 1)),
        }
        # The last round is kept: stopping at the best reconstruction would undo the debiasing.
        whole = schedule._replace(rounds=max(schedule.rounds // 2, 4), warm_up=1.0)
        coding = train(AUTOENCODER, start, rows, neural.validating, {"rate": 1e-2, "strength": strengths}, whole, seed)

        encoder = _standardised(coding.params["encoder"], x)
        encoder[0][0][coding.diverged] = np.nan  # So that the second stage reports these runs too.
        policy = layers((code, WIDTH, sample.n_actions), 0.1)
        start = {"encoder": encoder, "logger": coding.params["logger"], "policy": policy}
        network, best, record, notices = train_policy(
            neural,
            POLICY_ON_CODE,
            start,
            Grid(self.name, "lambda", strengths),
            lambda params: neural.network([*params["encoder"], *params["policy"]], ("elu", "none", "elu", "none")),
            {"rate": 1e-2, "decay": 3e-4, "paper": float(neural.paper)},
        )
        record["curves"]["autoencoder_loss"] = coding.losses[~coding.diverged[:, best], best].mean(axis=0)
        return Learned(task.rule(network), record | neural.balance(network, 2, record), notices)


def _standardised(encoder: Any, x: np.ndarray) -> Any:
    """The encoder with its code's standardisation folded into the last layer."""
    (first, first_bias), (last, last_bias) = encoder
    hidden = x[:: max(len(x) // 2000, 1)].astype(np.float32) @ first + first_bias[..., None, :]
    code = np.where(hidden > 0, hidden, np.expm1(np.minimum(hidden, 0))) @ last + last_bias[..., None, :]
    spread = np.sqrt(code.var(axis=-2) + 1e-6)
    return [(first.copy(), first_bias), (last / spread[..., None, :], (last_bias - code.mean(axis=-2)) / spread)]
