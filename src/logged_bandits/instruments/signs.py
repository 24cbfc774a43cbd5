"""Signs that a log which is read without an instrument has an offer beside the treatment that was received."""

import re

import numpy as np

from logged_bandits.base.errors import Notice
from logged_bandits.logs.log import Log
from logged_bandits.screening.chance import BEYOND_DOUBT, FEWEST, critical_z, defies_chance
from logged_bandits.screening.columns import ignored_columns
from logged_bandits.tables.labels import key_of
from logged_bandits.tables.served_columns import served_columns

_OFFER = re.compile(r"assign|allocat|random|offer|eligib|invit|encourag|lottery|(?<![a-z])itt(?![a-z])", re.IGNORECASE)
_RECEIVED = re.compile(r"receiv|took|taken|uptake|compl[iy]|adher|actual|attend|enrol|particip|treated", re.IGNORECASE)
_LEAST_UPTAKE, _PLAIN_UPTAKE = 0.1, 0.5
_ROWS_FIRST_SEEN = 200


def looks_like_uptake(log: Log) -> list[Notice]:
    """A side effect follows the action too. So it takes a telling name, or an arm that never has it, or a wide gap."""
    roles, table = log.roles, log.table
    if log.scope == "part" or log.cases < FEWEST:
        return []
    taken = {*roles.columns(table), *log.after_action, *ignored_columns(table, roles), *table.unread}
    taken |= {*served_columns(table.names)}
    first = table.take(slice(_ROWS_FIRST_SEEN))
    for name in table.names:
        if name in taken or table.is_nested(name) or len(first.labels(name).names) > 2:
            continue
        labels = table.labels(name)
        gap, is_one_sided = _gap(log.sample.action, labels.codes) if len(labels.names) == 2 else (0.0, False)
        if not _LEAST_UPTAKE <= gap < 1:
            continue
        offer, received = (name, roles.action) if _OFFER.search(name) else (roles.action, name)
        is_named = bool(_OFFER.search(offer) and (is_one_sided or _RECEIVED.search(received)))
        shares_labels = {*map(key_of, labels.names)} == {*map(key_of, log.actions)} != {"0", "1"}
        is_likely = is_one_sided or shares_labels or gap >= _PLAIN_UPTAKE or _RECEIVED.search(received)
        if is_named or (is_likely and not log.may_be_confounded):
            message = (
                f"{received!r} follows {offer!r}, as the treatment received follows its assignment. If it is that, "
                f"--instrument {offer!r} --action {received!r} gives its effect on those who comply."
            )
            return [Notice("looks_like_uptake", message)]
    return []


def _gap(action: np.ndarray, codes: np.ndarray) -> tuple[float, bool]:
    """The widest between two arms' shares, if it is beyond chance; and whether an arm practically lacks a value."""
    action, codes = action[codes >= 0], codes[codes >= 0]
    sizes, ones = np.bincount(action), np.bincount(action, codes)
    sizes, ones = sizes[sizes >= FEWEST], ones[sizes >= FEWEST]
    if len(sizes) < 2:
        return 0.0, False
    shares, mean = ones / sizes, codes.mean()
    error = np.sqrt(mean * (1 - mean) * np.sum(1 / sizes[[shares.argmin(), shares.argmax()]]))
    is_one_sided = any(map(defies_chance, np.r_[ones, sizes - ones], np.r_[sizes * mean, sizes * (1 - mean)]))
    return float(np.ptp(shares) * (np.ptp(shares) > critical_z(BEYOND_DOUBT) * error)), is_one_sided
