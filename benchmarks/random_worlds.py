"""Logs drawn at random from the traits that real ones have, each with its truth. All meet the stated assumptions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

# A value that is listed twice is twice as likely.
TRAITS: dict[str, tuple[Any, ...]] = {
    "kind": ("labels", "labels", "labels", "censored", "doses", "catalogue"),
    "question": ("evaluate", "evaluate", "learn", "average effect", "effect on the treated"),
    "rows": (800, 2000, 5000),
    "features": (3, 6, 15, 60),
    "actions": (2, 2, 3, 4),
    "design": ("observed", "observed", "observed", "recorded", "trial"),
    "shape": ("straight", "curved", "skewed"),
    "outcome": ("normal", "yes/no", "rare", "spend", "heavy"),
    "effect": ("none", "constant", "constant", "tailored"),
    "group size": (1, 1, 1, 2, 5, 60),
    "group sways": ("action", "outcome", "both"),
    "declared": (True, False),
    "lopsided": (False, True),
    "missing": (False, False, False, True),
    "weights": (False, False, False, True),
    "time": (False, False, False, True),
}
SHIFT = 0.5
_CANDIDATES, _ITEMS = 8, 200
_DOSE_SPREAD = 1.6


class Truth(NamedTuple):
    value: float
    oracle_error: float  # The standard error of the doubly robust estimate with the true models,
    oracle_miss: float  # and that estimate less the truth.


@dataclass(frozen=True, eq=False, kw_only=True)
class World:
    """(n, k) arrays have a column for each label, for each candidate, or for a dose as logged and as shifted."""

    traits: dict[str, Any]
    table: pd.DataFrame
    options: dict[str, Any]  # Of `read_log`.
    means: np.ndarray
    inverse_chances: np.ndarray  # The importance weight of a policy that always takes that column.
    chances: np.ndarray
    logged: np.ndarray  # (n,)
    rule: np.ndarray  # (n,) the column that the evaluated policy takes.
    noise: np.ndarray  # (n,) the residual that an oracle is left with.
    weight: np.ndarray
    group: np.ndarray
    candidates: np.ndarray | None = None

    def gain(self, policy: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Truth:
        """Over current practice, from the (m, k) probabilities that a policy gives these rows."""
        direct = np.sum((policy - self.taken[rows]) * self.means[rows], axis=1)
        return self._truth(direct, np.sum(policy * self.inverse_chances[rows], axis=1) - 1, np.ones(len(direct)), rows)

    def effect(self, *, on_treated: bool) -> Truth:
        """Of the last action against the first."""
        direct = self.means[:, -1] - self.means[:, 0]
        if not on_treated:
            return self._truth(direct, self.inverse_chances[:, -1] - self.inverse_chances[:, 0], np.ones(len(direct)))
        treated = self.taken[:, -1]
        return self._truth(direct, treated - self.inverse_chances[:, 0] * self.chances[:, -1], treated)

    @property
    def taken(self) -> np.ndarray:
        return np.eye(self.means.shape[1])[self.logged]

    def _truth(
        self, direct: np.ndarray, coefficient: np.ndarray, among: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> Truth:
        weight = self.weight[rows] / (self.weight[rows] @ among)
        value = weight @ (among * direct)
        terms = weight * (among * (direct - value) + coefficient * self.noise[rows])
        error = np.linalg.norm(np.bincount(self.group[rows], terms - weight * terms.sum() / weight.sum()))
        return Truth(value, error, terms.sum())


def drawn_traits(rng: np.random.Generator) -> dict[str, Any]:
    """A trait that does not apply to the kind of log is None, or takes the one value that does."""
    traits = {name: values[rng.integers(len(values))] for name, values in TRAITS.items()}
    if traits["kind"] == "censored":
        traits |= {"outcome": None, "missing": False}
    if traits["kind"] == "doses":
        traits |= {"question": "evaluate", "actions": None, "lopsided": None, "design": "observed"}
    if traits["kind"] == "catalogue":  # Its rows are not compared within groups.
        traits |= {"actions": None, "lopsided": None, "group sways": "outcome", "declared": True}
        traits["question"] = "evaluate" if traits["question"] in ("evaluate", "average effect") else "learn"
    return traits | ({"group sways": None, "declared": None} if traits["group size"] == 1 else {})


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _features(rng: np.random.Generator, rows: int, count: int) -> np.ndarray:
    """Correlated, and each in one of the forms that tables have."""
    forms = (
        lambda z: z.round(3),
        lambda z: np.exp(1.2 * z).round(2),
        lambda z: np.where(z > -0.6, np.exp(9 + 0.7 * z), 0).round(),
        lambda z: 1.0 * (z > 0.5),
        lambda z: (50 + 12 * z).round(),
        lambda z: np.round(z).clip(-2, 2),
    )
    latent = 0.9 * rng.normal(size=(count, rows)) + 0.45 * rng.normal(size=rows)
    return np.column_stack([forms[rng.integers(len(forms))](z) for z in latent])


def _mean(outcome: str | None, index: np.ndarray) -> np.ndarray:
    if outcome is None:  # The chance of passing the horizon, 1, at a constant hazard.
        return np.exp(-0.6 * np.exp(-0.7 * index.clip(-3, 3)))
    return {"yes/no": expit(index), "rare": expit(index - 3), "spend": 40 * expit(index - 1.5)}.get(outcome, index)


def _observed(
    rng: np.random.Generator, traits: dict[str, Any], mean: np.ndarray, frailty: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The outcome's columns, and the oracle's residuals. `frailty` makes a row likelier to be lost."""
    rows = len(mean)
    if traits["kind"] == "censored":
        hazard, losing = -np.log(mean), 0.4 * np.exp(0.4 * frailty)
        event, lost = rng.exponential(1 / hazard), rng.exponential(1 / losing)
        columns = {"outcome": np.minimum(np.minimum(event, lost), 2), "event": 1 * (event < np.minimum(lost, 2))}
        growth = np.exp((hazard + losing) * columns["outcome"].clip(max=1))  # Robins and Rotnitzky's, in closed form.
        return columns, mean * (hazard * (growth - 1) / (hazard + losing) - growth * (event < np.minimum(lost, 1)))
    outcome = {
        "normal": mean + 0.6 * rng.normal(size=rows),
        "heavy": mean + 0.5 * (rng.lognormal(size=rows) - np.exp(0.5)),
        "spend": (40 * rng.random(rows) < mean) * 40 * rng.lognormal(-0.32, 0.8, rows),
    }.get(traits["outcome"], 1.0 * (rng.random(rows) < mean))
    response = expit(1.8 - 0.7 * frailty) if traits["missing"] else np.ones(rows)
    seen = rng.random(rows) < response
    return {"outcome": np.where(seen, outcome, np.nan)}, seen * (outcome - mean) / response


class _Choices(NamedTuple):
    columns: dict[str, Any]
    options: dict[str, Any]
    worth: np.ndarray  # (n, k) what each column adds to the outcome's index, for each unit of effect.
    chances: np.ndarray
    inverse_chances: np.ndarray
    logged: np.ndarray
    rule: np.ndarray
    candidates: np.ndarray | None = None


def _doses(rng: np.random.Generator, pull: np.ndarray) -> _Choices:
    surprise = _DOSE_SPREAD * rng.normal(size=len(pull))
    dose = (12 + pull + surprise).round(2)
    doses = np.column_stack([dose, np.where(dose + SHIFT > dose.max(), dose, dose + SHIFT)])
    weights = np.column_stack([np.ones(len(dose)), np.exp((surprise - SHIFT / 2) * SHIFT / _DOSE_SPREAD**2)])
    logged = np.zeros(len(dose), int)
    return _Choices({"action": dose}, {"dose": True}, (doses - 12) / 2, weights, weights, logged, logged + 1)


def _choices(rng: np.random.Generator, traits: dict[str, Any], pull: np.ndarray, is_high: np.ndarray) -> _Choices:
    """The rule takes the best column where `is_high`, and otherwise the first."""
    rows, candidates, options = np.arange(len(pull)), None, {}
    if traits["kind"] == "catalogue":
        candidates = rng.random((len(pull), _ITEMS)).argsort(axis=1)[:, :_CANDIDATES]
        size, luck = rng.normal(size=(2, _ITEMS))
        options = {"items": pd.DataFrame({"action": range(_ITEMS), "size": size}), "candidates": "candidates"}
        names, worth = candidates, 0.4 * (size + luck)[candidates]
        logits = 0.4 * (pull[:, None] * size[candidates] + luck[candidates])
    else:
        names = np.tile(list("ABCD")[: traits["actions"]], (len(pull), 1))
        worth = np.tile(np.linspace(-0.5, 0.5, traits["actions"]), (len(pull), 1))
        logits = worth * pull[:, None]
    logits = logits * (traits["design"] != "trial") + 1.6 * bool(traits["lopsided"]) * worth
    chances = 0.96 * softmax(logits, axis=1) + 0.04 / worth.shape[1]
    logged = np.sum(rng.random((len(pull), 1)) > chances.cumsum(axis=1)[:, :-1], axis=1)
    rule = np.where(is_high, worth.argmax(axis=1), 0)
    columns = {"action": names[rows, logged], "rule": names[rows, rule]}
    columns |= {} if candidates is None else {"candidates": list(candidates)}
    options |= {"ignore": "rule", "randomised": traits["design"] == "trial"}
    if traits["design"] != "observed":
        columns["p"], options["propensity"] = chances[rows, logged], "p"
    return _Choices(
        columns, options, worth, chances, np.eye(worth.shape[1])[logged] / chances, logged, rule, candidates
    )


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, 28])


def kind_of(seed: int) -> str:
    """That of `world(seed)`, without drawing its rows."""
    return drawn_traits(_generator(seed))["kind"]


def world(seed: int) -> World:
    rng = _generator(seed)
    traits = drawn_traits(rng)
    n, p = traits["rows"], traits["features"]
    x = _features(rng, n, p)
    ranks = _standard(pd.DataFrame(x).rank().to_numpy())
    slopes = rng.normal(size=p) / np.sqrt(np.arange(1, p + 1))
    bends = 0.7 * (ranks[:, 0] * ranks[:, 1] + np.abs(ranks[:, 2])) * (traits["shape"] == "curved")
    severity = _standard(_standard(ranks @ slopes) + bends)
    prognosis = _standard(_standard(x) @ slopes) if traits["shape"] == "skewed" else severity
    group = np.arange(n) // traits["group size"]
    of_group, sways = rng.normal(size=n)[group], traits["group sways"]
    time = rng.random(n)
    trend = traits["time"] * (2 * time - 1)

    pull = 0.9 * severity + of_group * (sways in ("action", "both")) + trend
    is_high = ranks[:, 1] > rng.choice([-9, -0.5, 0.5])
    choices = _doses(rng, pull) if traits["kind"] == "doses" else _choices(rng, traits, pull, is_high)
    effect = {"none": 0.0, "constant": rng.choice([-0.5, 0.5]), "tailored": np.where(ranks[:, 1:2] > 0, 0.6, -0.6)}
    level = prognosis + 0.7 * of_group * (sways in ("outcome", "both")) + 0.5 * trend
    means = _mean(traits["outcome"], level[:, None] + effect[traits["effect"]] * choices.worth)
    is_first = choices.worth[np.arange(n), choices.logged] < 0
    outcome, noise = _observed(rng, traits, means[np.arange(n), choices.logged], severity * is_first)
    weight = np.exp(0.5 * ranks[:, 2]) if traits["weights"] else np.ones(n)

    table = pd.DataFrame(x).add_prefix("x").assign(**choices.columns, **outcome)
    options = {"action": "action", "outcome": "outcome", **choices.options}
    options |= {"event": "event", "horizon": 1} if traits["kind"] == "censored" else {}
    if traits["group size"] > 1:
        table["site_id"], options["cluster"] = [f"s{one}" for one in group], "site_id" if traits["declared"] else None
    if traits["weights"]:
        table["weight"], options["weight"] = weight, "weight"
    if traits["time"]:
        table["time"], options["time"] = time, "time"
    known = {name: getattr(choices, name) for name in ("chances", "inverse_chances", "logged", "rule", "candidates")}
    return World(
        traits=traits, table=table, options=options, means=means, noise=noise, weight=weight, group=group, **known
    )
