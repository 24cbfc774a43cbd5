"""What the three questions share about hidden confounding."""

from collections.abc import Sequence

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.diagnostics.feature_strengths import FeatureStrength, feature_strengths
from logged_bandits.evaluation.sensitivity import USUAL_GAMMAS
from logged_bandits.logs.log import Log
from logged_bandits.logs.streaming import AnyLog

Gammas = float | Sequence[float] | None


def gammas_for(log: AnyLog, given: Gammas) -> list[float]:
    """The strengths to give bounds at; none for a trial."""
    extra = [] if given is None else np.atleast_1d(given).astype(float).tolist()
    if extra and log.roles.randomised:
        raise InputError("--gamma does not apply to a trial. Leave out it or --randomised.")
    if not all(1 <= gamma < np.inf for gamma in extra):
        raise InputError(f"--gamma {given} cannot be used. Give an odds ratio of 1 or more.")
    return [] if log.roles.randomised else [*USUAL_GAMMAS, *extra]


def yardstick(log: Log) -> list[FeatureStrength]:
    return [] if log.roles.randomised else feature_strengths(log.sample, log.encoder.owners)
