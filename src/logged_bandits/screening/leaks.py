"""Columns that give away the outcome or the action."""

import numpy as np

from logged_bandits.logs.agreement import rows_per_choice
from logged_bandits.logs.sample import Sample
from logged_bandits.screening.chance import FEW_VALUES, FEWEST, NEARLY_ALL, numbered
from logged_bandits.screening.dependence import Order
from logged_bandits.screening.suspicion import Suspicion

# Shares of variance explained. Leaving out a true confounder does harm, so a leak has to be all but exact.
_EXACT_FOR_NUMBERS = 0.999
_STRONG = 0.8


class LeakTests:
    """Does one column alone give away the outcome or the action? The rows come in hashed order."""

    def __init__(self, sample: Sample, propensity: np.ndarray | None) -> None:
        self.sample = sample
        self.propensity = propensity
        # Where whole clusters got an action, each is one choice, however many rows it has.
        self.choices = np.arange(len(sample))
        cluster = numbered(sample.group)
        if rows_per_choice(sample).sum() > np.sum(np.bincount(cluster) ** 2) / 2 + len(sample) / 2:
            self.choices = np.sort(np.unique(cluster * sample.n_actions + sample.action, return_index=True)[1])
        self.by_action = Order.of(sample.action[self.choices])
        self.outcome_ranks = Order.of(sample.outcome).ranks
        self.two_outcomes = len(np.unique(sample.outcome)) == 2
        self.ended = sample.history.ended if sample.history else None

    def examine(self, values: np.ndarray) -> Suspicion | None:
        order = Order.of(values)
        explained = order.explains_numbers(self.outcome_ranks)
        # Where the action alone settles the outcome, its cause does too: that is no leak of the outcome.
        if finding := self._of_action(order if len(self.choices) == len(values) else Order.of(values[self.choices])):
            return finding
        of_time, of_ending = self._explained_of_history(values, order)
        exact = NEARLY_ALL if self.two_outcomes else _EXACT_FOR_NUMBERS
        if explained >= exact or of_time >= _EXACT_FOR_NUMBERS or of_ending >= NEARLY_ALL:
            return Suspicion("outcome_leak", "alone gives away the outcome", leaves_out=True)
        events = self.sample.outcome != 0 if self.ended is None else self.ended
        if max(explained, of_time, of_ending) >= _STRONG or self._settles_some_rows(values, events):
            cure = "If it was recorded after the action, leave it out with --ignore."
            return Suspicion(
                "strong_predictor", "predicts the outcome very well, or settles it for some rows", cure=cure
            )
        return None

    def _explained_of_history(self, values: np.ndarray, order: Order) -> tuple[float, float]:
        """Of the events' times, and of whether there was one. The day of entry may rightly explain a censored time."""
        if self.ended is None:
            return 0.0, 0.0
        times = Order.of(self.sample.recorded[self.ended]).ranks
        of_time = Order.of(values[self.ended]).explains_numbers(times) if len(times) >= FEWEST else 0.0
        return of_time, order.explains_labels(self.ended)

    def _settles_some_rows(self, values: np.ndarray, events: np.ndarray) -> bool:
        """Does a value, a gap or any amount at all settle if the outcome is 0, as no visit rules out spending?"""
        levels = values if len(np.unique(values)) <= FEW_VALUES else np.sign(np.abs(values))
        level = numbered(levels)
        rows = np.bincount(level)
        ones = np.bincount(level, events)
        rate = events.mean()
        units = rows * len(np.unique(self.sample.group)) / len(level)
        surprise = np.where(ones == 0, units * rate, 0) + np.where(ones == rows, units * (1 - rate), 0)
        return bool(surprise.max() >= FEWEST)

    def _of_action(self, order: Order) -> Suspicion | None:
        action = self.sample.action[self.choices]
        settles = order.explains_labels(action) >= NEARLY_ALL
        if not settles and self.by_action.explains_labels(order.ranks) < NEARLY_ALL:
            return None
        certain = self.choices[order.rows_amid_equal(action)]
        if self.propensity is not None and certain.size and np.median(self.propensity[certain]) < 0.99:
            cause = "is a copy of the action: it reveals what the recorded propensities say was left to chance"
            return Suspicion("action_leak", cause, leaves_out=True)
        cause = f"{'determines' if settles else 'restricts'} the action, so actions lack overlap and cannot be compared"
        cure = "It is kept, since it may be the action's cause. If it only records the action, add it to --ignore."
        return Suspicion("determines_action", cause, cure=cure)
