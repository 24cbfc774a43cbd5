"""Who the compliers are. None can be named, but the offer's effect on the uptake weights their features."""

from dataclasses import dataclass

import numpy as np

from logged_bandits.base.disclosure import FEWEST_CASES
from logged_bandits.base.estimate import Estimate
from logged_bandits.base.moments import Moments
from logged_bandits.evaluation.evidence import Evidence
from logged_bandits.logs.log import Log

_MOST_TRAITS = 12


@dataclass(frozen=True, kw_only=True)
class Trait:
    feature: str
    level: str | None
    everyone: float  # A mean, or the level's share.
    compliers: Estimate
    difference: Estimate


@dataclass(frozen=True, kw_only=True)
class Compliers:
    always_treated: float
    never_treated: float
    traits: list[Trait]


def traits_of_compliers(log: Log, uptake: Evidence, offer: int, reference: int) -> list[Trait]:
    """From the rows in memory. Those in which the compliers differ most clearly come first."""
    complies = uptake.terms(offer).scores - uptake.terms(reference).scores
    found = []
    for (feature, level), values in zip(log.policy_encoder.columns, log.deciding.x.T, strict=True):
        known = ~np.isnan(values)
        if feature.kind == "date" or not known.any() or np.sum(known & (values != np.nanmedian(values))) < FEWEST_CASES:
            continue
        weight, values = uptake.sample.weight * known, np.nan_to_num(values)
        columns = {"all": weight, "of all": weight * values, "compliers": weight * complies}
        moments = Moments.of(columns | {"of compliers": weight * complies * values}, uptake.cluster)
        if moments.estimate(moments.mean("compliers")).sign_shown:
            everyone, compliers = (moments.mean(f"of {name}") / moments.mean(name) for name in ("all", "compliers"))
            own, difference = moments.estimate(compliers), moments.estimate(compliers - everyone)
            found.append(
                Trait(feature=feature.name, level=level, everyone=everyone.value, compliers=own, difference=difference)
            )
    found.sort(key=lambda one: -abs(one.difference.value or 0) / (one.difference.std_error or np.inf))
    return found[:_MOST_TRAITS]
