"""Who was still followed at each ending."""

import numpy as np


def shares_at_risk(time: np.ndarray, ended: np.ndarray, marked: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each case that `ended`, in order: its time, whether it is `marked`, and the marked share of those at risk."""
    order = np.argsort(time, kind="stable")
    time, ended, marked = time[order], ended[order], marked[order]
    first_at_risk = np.searchsorted(time, time[ended])
    return time[ended], marked[ended], np.cumsum(marked[::-1])[::-1][first_at_risk] / (len(time) - first_at_risk)


def log_rank_z(time: np.ndarray, ended: np.ndarray, marked: np.ndarray) -> float:
    """Unsigned, for a difference in hazard between the marked cases and the others."""
    _, is_marked, share = shares_at_risk(time, ended, marked)
    return float(abs(np.sum(is_marked - share)) / np.sqrt(share @ (1 - share) + 1e-9))
