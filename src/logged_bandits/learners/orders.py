"""Repeating a forward test in other random orders, until its verdicts no longer rest on the seed.

Each order is a valid test, so the mean of their limits is at least as cautious (Chernozhukov et al. 2018). Orders are
added only while that mean is within the seed's reach of 0 (Ritzwoller and Romano 2023). The order that is reported has
the mean's verdicts, and lies nearest to it, so that every figure and score still belongs to one test.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from logged_bandits.base.estimate import CRITICAL_Z
from logged_bandits.base.merging import total
from logged_bandits.learners.held_out import ScoredHoldout
from logged_bandits.methods.split_log import SplitFit, SplitLog

# In standard errors. An order moves a limit by about a half, mostly through the fifth of the rows that it leaves out.
_REACH_OF_SEED = 1.0


class Tested(NamedTuple):
    split: SplitLog
    fit: SplitFit[Any, Any]
    scored: ScoredHoldout


def typical_test(first: Tested, others: Iterable[Callable[[], Tested]]) -> tuple[Tested, int]:
    """With the number of orders that were tried."""
    limits = [_lower_limits(first.scored)]
    kept = {0: first}
    for test in others:
        if _are_settled(np.array(limits)):
            break
        kept[len(limits)] = tested = test()
        limits.append(_lower_limits(tested.scored))
        # Each holds copies of the rows, so only the best one with each set of verdicts stays.
        best = {tuple(limits[order] > 0): order for order in reversed(_ranked(kept, np.array(limits)))}
        kept = {order: kept[order] for order in best.values()}
    return kept[_ranked(kept, np.array(limits))[0]], len(limits)


def _lower_limits(scored: ScoredHoldout) -> np.ndarray:
    """In standard errors, of each gain that a result may claim. That over the best single action comes last."""
    totals, evidence = scored.totals, scored.rows.evidence
    gains = [evidence.intervals(total(totals.gains.values())).gain()]
    if totals.net_gains:
        net = scored.scorer.constraints.net(evidence, scored.rows.costs)
        gains.append(net.intervals(total(totals.net_gains.values())).gain())
    gains.append(evidence.intervals(totals.over_untailored).gain())
    # A gain without a standard error, as of a policy that is its own baseline, counts as an estimate of 0.
    return np.array(
        [gain.low / gain.std_error if gain.low is not None and gain.std_error else -CRITICAL_Z for gain in gains]
    )


def _are_settled(limits: np.ndarray) -> bool:
    """From (orders, gains). That tailoring helps is a side finding, so it is tested again only while it is claimed."""
    mean = limits.mean(axis=0)
    is_open = np.abs(mean) < _REACH_OF_SEED / np.sqrt(len(limits))
    return not (is_open[:-1].any() or (is_open[-1] and mean[-1] > 0))


def _ranked(orders: Iterable[int], limits: np.ndarray) -> list[int]:
    """First those that have the mean's verdicts, and of those the nearest to it."""
    mean = limits.mean(axis=0)
    return sorted(orders, key=lambda one: (*((limits[one] > 0) != (mean > 0)), np.linalg.norm(limits[one] - mean)))
