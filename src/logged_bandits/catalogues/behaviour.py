"""What a saved policy over items does with some of the rows in memory, and which features drive its choices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from logged_bandits.base.hashing import some_rows
from logged_bandits.catalogues.item_rule import ItemRule
from logged_bandits.catalogues.offers import NO_ITEM
from logged_bandits.catalogues.pair_scorer import Vectors, scores_of
from logged_bandits.catalogues.task import ItemTask
from logged_bandits.evaluation.subgroups import Subgroups
from logged_bandits.learners.behaviour import Behaviour
from logged_bandits.logs.log import Log
from logged_bandits.methods.split_log import SplitFit
from logged_bandits.parallel.threads import parallel_map

OWN_EFFECT = "(ID)"
_MOST_ROWS, _FEWEST_ROWS = 50_000, 2000
_MOST_PAIRS = 100_000_000
_MOST_SHUFFLED_CELLS = 20_000  # Rows times features.
_SHUFFLED_CANDIDATES = 8
_MOST_DRIVERS = 20


@dataclass(frozen=True, kw_only=True)
class ItemBehaviour:
    rows: int  # How many rows these figures describe.
    items: int
    recommended_items: int
    shortlist: int | None
    case_drivers: dict[str, float]
    item_drivers: dict[str, float]


def item_behaviour(fit: SplitFit[ItemTask, Any], whole: ItemTask, log: Log, groups: Subgroups | None) -> Behaviour:
    saved = fit.saved.learned.rule
    learned_from = whole.space.logged_in(log, fit.saved_rows)
    most = int(np.clip(_MOST_PAIRS // whole.items.offers.sizes.mean(), _FEWEST_ROWS, _MOST_ROWS))
    rows = np.isin(np.arange(log.cases), some_rows(log.cases, most))
    task = whole.take(rows)
    log = log.take(rows)
    weight = task.sample.weight

    def chosen_by(rule: ItemRule) -> np.ndarray:
        return rule.chosen(task.sample.x, task.space.vectors(rule), task.items.offers).items[:, 0]

    def totals(actions: np.ndarray, mask: np.ndarray | bool = True) -> np.ndarray:
        return np.bincount(actions.clip(min=0), weight * mask * (actions != NO_ITEM), len(log.actions))

    chosen = chosen_by(saved)
    actions = task.space.actions(log, chosen)
    of_cases, of_items = _drivers(saved, task, log.policy_encoder.owners)
    return Behaviour.of(
        partial(totals, actions),
        log,
        groups,
        best_action=log.actions[totals(task.space.actions(log, chosen_by(fit.saved.untailored))).argmax()],
        refit_agreement=float(np.mean(chosen == chosen_by(fit.tested.learned.rule))) if fit.refitted else None,
        new_item_share=float(np.average((chosen != NO_ITEM) & ~learned_from[chosen], weights=weight)),
        item_choices=ItemBehaviour(
            rows=log.cases,
            items=len(learned_from),
            recommended_items=len(np.unique(chosen[chosen != NO_ITEM])),
            shortlist=saved.shortlist if saved.shortlists(task.items.offers) else None,
            case_drivers=of_cases,
            item_drivers=of_items,
        ),
    )


def _drivers(rule: ItemRule, task: ItemTask, owners: Sequence[str]) -> tuple[dict[str, float], dict[str, float]]:
    """Permutation importance: each feature's share of the squared change in score differences among candidates."""
    features = len(set(owners)) + len(set(task.space.owners))
    task = task.take(some_rows(len(task.sample), int(np.clip(_MOST_SHUFFLED_CELLS // max(features, 1), 30, 300))))
    x = task.sample.x
    known = task.items.offers.drawn(_SHUFFLED_CANDIDATES, np.random.default_rng(task.models.seed)).ravel()
    item_x = task.space.pairs.item_x[known]
    chosen = np.arange(len(known)).reshape(len(x), -1)
    cases = rule.scorer.of_cases(rule.inputs(x))
    items = rule.scorer.of_items(item_x, known)
    usual = scores_of(rule.scorer, cases, items, chosen)

    def change(cases: Vectors, items: Vectors) -> float:
        return float((scores_of(rule.scorer, cases, items, chosen) - usual).var(axis=1).mean())

    def of_case(name: str) -> float:
        shuffled = np.where(np.array(owners) == name, np.roll(x, 1, axis=0), x)
        return change(rule.scorer.of_cases(rule.inputs(shuffled)), items)

    def of_item(name: str) -> float:
        if name == OWN_EFFECT:
            return change(cases, rule.scorer.of_items(item_x, np.roll(known, _SHUFFLED_CANDIDATES)))
        shuffled = np.where(np.array(task.space.owners) == name, np.roll(item_x, _SHUFFLED_CANDIDATES, axis=0), item_x)
        return change(cases, rule.scorer.of_items(shuffled, known))

    return _shares(of_case, owners), _shares(of_item, [*task.space.owners, OWN_EFFECT])


def _shares(change: Callable[[str], float], owners: Sequence[str]) -> dict[str, float]:
    names = list(dict.fromkeys(owners))
    changes = np.array(parallel_map(change, names))
    leading = np.argsort(-changes, kind="stable")[:_MOST_DRIVERS]
    return {names[index]: changes[index] / changes.sum() for index in leading if changes[index] > 1e-18}
