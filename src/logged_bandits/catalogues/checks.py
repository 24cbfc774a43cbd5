"""The checks of a catalogue's log."""

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.base.wording import counted
from logged_bandits.catalogues.estimates import estimates_of
from logged_bandits.catalogues.logged_items import candidates_of, catalogue_of
from logged_bandits.diagnostics.check import ALARM, CheckInputs, CheckResult
from logged_bandits.diagnostics.power import detectable_gain
from logged_bandits.evaluation.notices import CONTRADICTED

_PROBED_CANDIDATES = 200_000
_LEAST_MISMATCH = 0.1
_POPULARITY_BANDS = (0.5, 0.9)  # Quantiles among the items.


def check_item_overlap(inputs: CheckInputs) -> CheckResult:
    """How much of what was on offer the log can speak of."""
    log = inputs.log
    estimates = estimates_of(inputs.nuisances)
    offers = estimates.items.offers
    drawn = offers.drawn(int(np.clip(_PROBED_CANDIDATES // log.cases, 1, 50)), np.random.default_rng(0))
    supported = np.average(estimates.supported(drawn).mean(axis=1), weights=log.sample.weight)
    item_rows = estimates.models.item_rows
    facts = {
        "supported_share": supported,
        "median_candidates": np.median(offers.sizes),
        "median_item_rows": np.median(item_rows[item_rows > 0]),
        "median_weight": np.median(1 / inputs.logging.propensity),
    }
    notices = []
    if candidates_of(log) is None:
        unshown = "The log cannot show that an item was on offer in a row, so every item is taken to have been."
        guard = (
            "The estimated propensities rest on that."
            if log.propensity is None
            else "Where it was not, only a shortfall in a policy's weights can show it."
        )
        notices.append(Notice("candidates_not_logged", f"{unshown} {guard} If you have the lists, give --candidates."))
    if supported < 0.5:
        message = (
            f"The log supports only {supported:.0%} of the candidates: the others were never shown, or practically "
            "never to such cases. A policy that takes them gets the worst case."
        )
        notices.append(Notice("no_overlap", message))
    if estimates.models.hides_unsupported:
        message = (
            "The recorded propensities account for only some of the candidates, so the logger practically never showed "
            "the others, and the log cannot say which. Whatever share of a policy its weights fall short by gets the "
            "worst case. If the logger drew from a shortlist, give that as --candidates."
        )
        notices.append(Notice("hidden_shortlist", message))
    if floored := inputs.logging.floored_rows:
        message = (
            f"In {counted(floored, 'row')} the estimated probability of the logged item is under a tenth of a uniform "
            "choice's, and under 0.01. It gives no support as evidence. Recorded ones (--propensity) need no floor."
        )
        notices.append(Notice("propensities_floored", message))
    return CheckResult(facts, notices)


def check_item_propensities(inputs: CheckInputs) -> CheckResult:
    """If they are right, the rows of any items, weighted by 1 / propensity, add up to those items' offers.

    Items are banded by their rows in one half of the log, and tested in the other. Only an excess counts, since a
    shortfall may be items that the logger never shows.
    """
    log = inputs.log
    if log.propensity is None:
        return CheckResult(None, [])
    items = estimates_of(inputs.nuisances).items
    size = items.offers.catalogue_size
    weight = log.sample.weight
    first = log.sample.group % 2 == 0
    popularity = np.bincount(items.logged[first], minlength=size)
    bands = [(np.ones(size, bool), np.ones(log.cases, bool))]
    bands += [(popularity > cut, ~first) for cut in np.quantile(popularity, _POPULARITY_BANDS)]
    bands += [(~marked, rows) for marked, rows in bands[1:]]
    ratios = []
    excess = None
    for marked, rows in bands:
        offered = (weight * items.offers.count(marked))[rows]
        terms = (weight * marked[items.logged] / log.propensity)[rows] - offered
        ratios.append(1 + terms.sum() / (offered.sum() or 1))
        error = np.linalg.norm(np.bincount(log.sample.group[rows], terms))
        if terms.sum() > max(ALARM * error, _LEAST_MISMATCH * offered.sum()):
            excess = excess or ratios[-1]
    # A catalogue of the logged items alone lacks those that chance left out, which the weights still stand for.
    if not excess or not (candidates_of(log) or catalogue_of(log).declared):
        return CheckResult(ratios[0], [])
    message = (
        f"The recorded propensities disagree with how often items were shown: for some, they imply {excess:.2f} times "
        "the offers that there were. Check that each is the probability of that one item in its slot, and that "
        "--candidates and --items list all that could have been shown; or leave out --propensity."
    )
    reason = CONTRADICTED if log.propensities_testable else None
    return CheckResult(ratios[0], [Notice("propensity_mismatch", message, no_verdict_reason=reason)])


def check_item_power(inputs: CheckInputs) -> CheckResult:
    """For a policy that takes one candidate at random for each case, and keeps to it."""
    weight = inputs.log.sample.weight
    if not inputs.weights.any():
        return CheckResult(None, [])
    followed = inputs.weights**2 / estimates_of(inputs.nuisances).items.offers.sizes
    return CheckResult(detectable_gain(inputs, max(followed.sum() - weight @ weight, 0.0)), [])
