"""Opening what any release saved. The kinds of log meet here, since a file may be of any of them."""

import os

# The kinds' stored types must be known before a file names them.
import logged_bandits.catalogues.event_ranker
import logged_bandits.catalogues.ranker
import logged_bandits.doses.predictors
import logged_bandits.doses.rule
import logged_bandits.sequences.serving  # noqa: F401
from logged_bandits.policies.policy import Policy
from logged_bandits.storage.model_file import read_model


def load(path: str | os.PathLike[str]) -> Policy:
    """Open a `model.zip`, or the one in a results folder. No code from the file is run."""
    return read_model(path)
