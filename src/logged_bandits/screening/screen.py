"""All the screens that need no model, in their order."""

from dataclasses import replace

import numpy as np

from logged_bandits.base.errors import InputError
from logged_bandits.logs.encoder import Encoder
from logged_bandits.logs.log import Log
from logged_bandits.logs.roles import Roles
from logged_bandits.screening.arrival import late_outcomes
from logged_bandits.screening.columns import MOST_ENCODED_FEATURES
from logged_bandits.screening.copies import with_copies_together
from logged_bandits.screening.features import choose_features
from logged_bandits.screening.identifiers import id_columns
from logged_bandits.screening.panel import time_columns
from logged_bandits.screening.units import with_repeated_id, with_single_choices
from logged_bandits.tables.table import Table


def further_columns(head: Table, roles: Roles) -> list[str]:
    """The columns that the screens read beside the features: IDs and, if units may repeat, any that may order them."""
    ids = id_columns(head, roles)
    orders = time_columns(head) if (ids or roles.cluster) and not roles.time else ()
    return [*ids, *(roles.outcome_kind.screened_columns(head) or orders)]


def screened(log: Log) -> Log:
    """The log with its features chosen and encoded, its independent units numbered, and the screens' findings."""
    log = replace(log, sample=replace(log.sample, weight=np.array(log.sample.weight))).numbered()
    log = with_repeated_id(log)
    features, findings, notices = choose_features(log)
    encoder = Encoder.of(features, log.encoder.array_width)
    if (width := len(encoder.columns)) > MOST_ENCODED_FEATURES:
        raise InputError(
            f"The features encode to {width:,} columns; the limit is {MOST_ENCODED_FEATURES:,}. "
            "Choose fewer with --features or --ignore."
        )
    log = replace(log, notices=(*log.census.notices, *notices)).with_findings(*findings).encoded_by(encoder)
    log = with_single_choices(with_copies_together(log))
    rare = log.encoder.rare_levels(log.sample.x, log.sample.group)
    log = replace(log, rare_levels=frozenset(one for one in rare if one[0] != log.space.context))
    return log.with_findings(*log.roles.outcome_kind.findings(log), *late_outcomes(log))
