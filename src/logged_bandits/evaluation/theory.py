"""Policy learning as domain adaptation.

The source is the log: a representation z with its logged action. The target pairs z with a uniform action,
as a trial would. Outcomes lie in [0, 1], and actions are numbered 0..k-1.
"""

import numpy as np
from numpy.typing import ArrayLike

from logged_bandits.base.errors import InputError
from logged_bandits.base.estimate import ALPHA
from logged_bandits.base.softmax import softmax
from logged_bandits.logs.folds import assign_folds
from logged_bandits.logs.sample import Sample
from logged_bandits.regression.propensity import fit_propensity

_MOST_ROWS = 10_000


def source_value(chosen: ArrayLike, action: ArrayLike, outcome: ArrayLike, n_actions: int) -> float:
    """k mean(y 1(h = a)): importance sampling as if every propensity were 1/k. It is biased unless they are."""
    return float(n_actions * np.mean(np.asarray(outcome) * (np.asarray(chosen) == np.asarray(action))))


def target_value(chosen: ArrayLike, outcomes: ArrayLike) -> float:
    """The policy's true value, from the (n, k) outcomes of every action, as a simulation has them."""
    chosen = np.asarray(chosen)
    return float(np.asarray(outcomes)[np.arange(len(chosen)), chosen].mean())


def h_divergence(
    z: ArrayLike, action: ArrayLike, n_actions: int, *, cluster: ArrayLike | None = None, seed: int = 0
) -> float:
    """max(0, 1 - 2 balanced error) of a classifier that tells source from target, on rows that it did not fit.

    The best one calls (z, a) source where P(a|z) > 1/k, so a model of the action is fitted. This estimates a
    lower bound on the divergence: a small value certifies nothing.
    """
    action = np.asarray(action)
    if action.dtype.kind not in "iu" or not 0 <= action.min() <= action.max() < n_actions:
        raise InputError(f"Number the actions from 0 to {n_actions - 1}.")
    rows = len(action)
    group = np.arange(rows) if cluster is None else np.unique(cluster, return_inverse=True)[1]
    x = np.asarray(z, float).reshape(rows, np.size(z) // rows)
    sample = Sample(x, action, np.zeros(rows), np.ones(rows), group, np.ones((rows, n_actions), bool), binary=False)
    fold = assign_folds(sample, 2 * max(rows // _MOST_ROWS, 1), seed=seed, purpose="divergence")
    train = sample.take(fold == 0)
    test = sample.take(fold == 1)
    logits = fit_propensity(train, effort="quick", seed=seed).predict(test.x)
    called_source = softmax(logits) > 1 / n_actions
    return max(0.0, float(called_source[test.logged].mean() - called_source.mean()))


def bias_bound(divergence: float, n_actions: int, *, hidden_bias: float = 0.0) -> float:
    """|source value - true value| <= k (divergence + hidden_bias), for every policy.

    The divergence must be over a class that holds the sets `{h(z) = a, E[Y^a | z] > t}`, as total variation is.
    `hidden_bias` is `E[1(h = a) |E[Y | z, a] - E[Y^a | z]|]`. It is 0 only if z keeps every confounder, and no
    statistic of balance can measure it.
    """
    return n_actions * (divergence + hidden_bias)


def estimation_bound(
    divergence: float,
    n_actions: int,
    rows: int,
    log_covering_number: float,
    *,
    error: float = ALPHA,
    hidden_bias: float = 0.0,
) -> float:
    """How far the empirical source value can be from the truth, for all policies at once, with probability 1 - error.

    It is `bias_bound` plus k (sqrt(8 (log N + log(4 / error)) / n) + 4 / n), by symmetrisation and Hoeffding's
    inequality. N is the covering number of the policies, the representation included, at scale 1/n on 2n rows.
    """
    sampling = np.sqrt(8 * (log_covering_number + np.log(4 / error)) / rows) + 4 / rows
    return float(bias_bound(divergence, n_actions, hidden_bias=hidden_bias) + n_actions * sampling)
