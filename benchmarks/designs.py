"""Two-action logs on which intervals are known to fail. Most are other people's designs, and name their source."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

# From a generator and the size of the effect, a table. Its columns that start with "true_" are for judging alone.
Draw = Callable[[np.random.Generator, float], pd.DataFrame]


@dataclass(frozen=True)
class Design:
    draw: Draw
    effect: float  # For the runs with one. It is such that a good analysis often finds it.
    options: dict[str, Any] = field(default_factory=dict)  # Of `read_log`.
    estimator: str = "dr"
    told_the_truth: Callable[[pd.DataFrame], float] | None = None  # The z of an analysis that knows the structure.
    effort: str = "quick"
    most_runs: int | None = None

    def table(self, seed: int, effect: float) -> pd.DataFrame:
        return self.draw(np.random.default_rng(seed), effect)


def _table(x: np.ndarray, treated: np.ndarray, untreated_outcome: np.ndarray, effect: Any, **more: Any) -> pd.DataFrame:
    return (
        pd.DataFrame(x.reshape(len(x), -1))
        .add_prefix("x")
        .assign(action=np.where(treated, "B", "A"), outcome=untreated_outcome + effect * treated, true_effect=effect)
        .assign(**more)
    )


def kang_schafer(rng: np.random.Generator, effect: float, rows: int = 1000) -> pd.DataFrame:
    """Kang and Schafer (2007), with the transformed covariates. B is the arm that the bias favours."""
    z = rng.normal(size=(4, rows))
    treated = rng.random(rows) > expit(-z[0] + 0.5 * z[1] - 0.25 * z[2] - 0.1 * z[3])
    x = np.exp(z[0] / 2), z[1] / (1 + np.exp(z[0])) + 10, (z[0] * z[2] / 25 + 0.6) ** 3, (z[1] + z[3] + 20) ** 2
    return _table(np.column_stack(x), treated, rng.normal(210 + 27.4 * z[0] + 13.7 * z[1:].sum(axis=0)), effect)


def nie_wager(setup: str, rows: int = 1000) -> Draw:
    """Nie and Wager (2021), section 6, with six features and unit noise. `effect` scales their tau."""

    def draw(rng: np.random.Generator, effect: float) -> pd.DataFrame:
        x = rng.random((6, rows)) if setup == "A" else rng.normal(size=(6, rows))
        if setup == "A":
            base = np.sin(np.pi * x[0] * x[1]) + 2 * (x[2] - 0.5) ** 2 + x[3] + 0.5 * x[4]
            chance = np.sin(np.pi * x[0] * x[1]).clip(0.1, 0.9)
            tau = (x[0] + x[1]) / 2
        elif setup == "B":
            base = np.maximum(np.maximum(x[0] + x[1], x[2]), 0) + np.maximum(x[3] + x[4], 0)
            chance = np.full(rows, 0.5)
            tau = x[0] + np.logaddexp(0, x[1])
        elif setup == "C":
            base = 2 * np.logaddexp(0, x[0] + x[1] + x[2])
            chance = expit(-x[1] - x[2])
            tau = np.ones(rows)
        else:
            first = np.maximum(x[0] + x[1] + x[2], 0)
            second = np.maximum(x[3] + x[4], 0)
            base = (first + second) / 2
            chance = 1 / (1 + np.exp(-x[0]) + np.exp(-x[1]))
            tau = first - second
        treated = rng.random(rows) < chance
        return _table(x.T, treated, rng.normal(base - effect * tau / 2), effect * tau, true_chance=chance)

    return draw


def weak_overlap(rng: np.random.Generator, effect: float, rows: int = 1000) -> pd.DataFrame:
    """After Busso, DiNardo and McCrary (2014): one strong normal confounder."""
    x = rng.normal(size=(rows, 3))
    return _table(x, rng.random(rows) < expit(2 * x[:, 0]), rng.normal(x[:, 0] + 0.5 * x[:, 1]), effect)


def sites(groups: int, size: int, *, trend: float = 0.0, feedback: float = 0.0) -> Draw:
    """After Arkhangelsky and Imbens (2024): something unrecorded about a site sways its actions and its outcomes."""

    def draw(rng: np.random.Generator, effect: float) -> pd.DataFrame:
        hidden = rng.normal(size=(groups, 1))
        x = 0.5 * hidden + rng.normal(size=(groups, size))
        time = np.sort(rng.random((groups, size)), axis=1)
        noise = rng.normal(size=(groups, size))
        last_noise = np.pad(noise[:, :-1], ((0, 0), (1, 0)))
        logits = 0.8 * hidden + 0.5 * x + trend * (time - 0.5) + feedback * last_noise
        treated = rng.random((groups, size)) < expit(logits)
        outcome = 1.5 * hidden + x + trend * time + noise
        site = np.repeat([f"site {number}" for number in range(groups)], size)
        table = _table(x.ravel(), treated.ravel(), outcome.ravel(), effect, site=site)
        table = table.assign(true_chance=expit(logits).ravel(), true_noise=noise.ravel())
        return table.assign(time=time.ravel()) if trend or feedback else table

    return draw


def known_sites(table: pd.DataFrame) -> float:
    """The doubly robust gain with the true models, which read what is unrecorded."""
    treated = table.action == "B"
    terms = ~treated * table.true_effect + (treated / table.true_chance - 1) * table.true_noise
    return terms.mean() / terms.sem()


def fixed_effects(table: pd.DataFrame) -> float:
    """The z of least squares within sites. It is told more: that the effect is the same for everyone."""
    columns = table.filter(regex="^(x0|time|outcome)$").assign(treated=1.0 * (table.action == "B"))
    within = columns - columns.groupby(table.site).transform("mean")
    x = within.drop(columns="outcome").to_numpy()
    inverse = np.linalg.inv(x.T @ x)
    return (inverse @ x.T @ within.outcome)[-1] / np.sqrt(inverse[-1, -1])


def cluster_trial(rng: np.random.Generator, effect: float, clusters: int = 50) -> pd.DataFrame:
    """After MacKinnon and Webb (2017): clusters of very unequal size, of which few are treated."""
    site = np.repeat(np.arange(clusters), np.ceil(rng.lognormal(2.8, 1, clusters)).astype(int))
    treated = (rng.random(clusters) < 0.25)[site]
    x = np.column_stack([rng.normal(size=len(site)), rng.normal(size=clusters)[site]])
    outcome = rng.normal(0.5 * x[:, 0] + 0.5 * rng.normal(size=clusters)[site])
    return _table(x, treated, outcome, effect, site=site, p=np.where(treated, 0.25, 0.75))


_COST_SHARE = 0.05
_COST_MEAN = _COST_SHARE * np.exp(1.5**2 / 2)
_COST_VARIANCE = _COST_SHARE * np.exp(2 * 1.5**2) - _COST_MEAN**2


def skewed_costs(rng: np.random.Generator, effect: float, rows: int = 5000) -> pd.DataFrame:
    """A trial with a small arm, where a few cases have a lognormal cost. The outcome is what is saved."""
    treated = rng.random(rows) < 0.1
    cost = (rng.random(rows) < _COST_SHARE) * rng.lognormal(0, 1.5, rows)
    return _table(rng.normal(size=(rows, 2)), treated, -cost, effect, p=np.where(treated, 0.1, 0.9))


def known_variance(table: pd.DataFrame) -> float:
    arms = table.groupby("action").outcome
    return arms.mean().diff().iloc[-1] / np.sqrt(_COST_VARIANCE * (1 / arms.size()).sum())


def dropout(rng: np.random.Generator, effect: float, rows: int = 1500) -> pd.DataFrame:
    """A trial in which the sick leave arm B. Outcomes are missing at random, in Rubin's (1976) sense."""
    x = rng.normal(size=(rows, 3))
    treated = rng.random(rows) < 0.5
    response = expit(np.where(treated, 0.8 + 1.0 * x[:, 0], 1.3))
    table = _table(x, treated, rng.normal(x[:, 0]), effect, true_response=response, p=0.5)
    return table.assign(outcome=table.outcome.where(rng.random(rows) < response))


def known_response(table: pd.DataFrame) -> float:
    """The doubly robust estimate with the true models."""
    residual = (table.outcome - table.x0 - table.true_effect * (table.action == "B")).fillna(0)
    terms = table.true_effect + np.where(table.action == "B", 2, -2) * residual / table.true_response
    return terms.mean() / terms.sem()


def downsampled_clicks(rng: np.random.Generator, effect: float, rows: int = 40_000) -> pd.DataFrame:
    """As in He et al. (2014): every click is kept, and a weighted 3% of the other rows."""
    x = rng.normal(size=(rows, 2))
    chance = expit(0.5 * x[:, 0])
    treated = rng.random(rows) < chance
    clicked = rng.random(rows) < 0.01 * expit(x[:, 0]) + effect * treated
    table = _table(x, treated, 0, effect, outcome=1 * clicked, weight=np.where(clicked, 1, 1 / 0.03))
    return table.assign(p=np.where(treated, chance, 1 - chance))[clicked | (rng.random(rows) < 0.03)]


def copies(rng: np.random.Generator, effect: float, rows: int = 400) -> pd.DataFrame:
    """Each row five times, as a faulty join leaves it."""
    x = rng.normal(size=(rows, 3))
    table = _table(x, rng.random(rows) < expit(0.5 * x[:, 0]), rng.normal(0.5 * x[:, 0]), effect)
    return table.loc[rng.permutation(table.index.repeat(5))]


def yes_or_no(rows: int, *, log_odds: float, confounding: float) -> Draw:
    """`effect` is a log odds ratio that grows with the confounder, so each population has its own average."""

    def draw(rng: np.random.Generator, effect: float) -> pd.DataFrame:
        x = rng.normal(size=(rows, 3))
        chance = expit(confounding * x[:, 0] - 0.5)
        treated = rng.random(rows) < chance
        logits = log_odds + 0.7 * x[:, 0] + 0.5 * x[:, 1]
        untreated, under_b = expit(logits), expit(logits + effect * (1 + 0.7 * x[:, 0]))
        event = rng.random(rows) < np.where(treated, under_b, untreated)
        return _table(x, treated, 0, under_b - untreated, outcome=1 * event, true_chance=chance)

    return draw


DESIGNS = {
    "Kang and Schafer": Design(kang_schafer, 20, effort="normal"),
    **{f"Nie and Wager {setup}": Design(nie_wager(setup), 1) for setup in "ABCD"},
    "Weak overlap": Design(weak_overlap, 0.6),
    "40 sites, --cluster": Design(sites(40, 40), 0.18, {"cluster": "site"}, told_the_truth=known_sites),
    "150 sites, as a feature": Design(sites(150, 10), 0.2, told_the_truth=known_sites),
    "40 sites, --time": Design(
        sites(40, 40, trend=2), 0.18, {"cluster": "site", "time": "time"}, told_the_truth=known_sites
    ),
    "Two rows a user": Design(sites(1000, 2), 0.24, {"cluster": "site"}, told_the_truth=known_sites),
    "Outcomes sway later actions": Design(sites(300, 5, feedback=1), 0.3, {"cluster": "site", "time": "time"}),
    "Cluster trial": Design(cluster_trial, 0.8, {"cluster": "site", "propensity": "p"}),
    "Cluster trial, snips": Design(cluster_trial, 0.8, {"cluster": "site", "propensity": "p"}, "snips"),
    "Skewed costs": Design(skewed_costs, 0.3, {"propensity": "p"}, told_the_truth=known_variance),
    "Uneven dropout": Design(dropout, 0.2, {"propensity": "p"}, told_the_truth=known_response),
    "Down-sampled clicks": Design(downsampled_clicks, 0.003, {"propensity": "p", "weight": "weight"}),
    "Five copies of each row": Design(copies, 0.35),
    "A million rows": Design(nie_wager("C", 10**6), 0.03, most_runs=20),
}
