"""Many tests ask different questions of one log. Those that use this fixture fit its models once between them.

It is not for tests that compare two runs, measure memory or patch a model, which need fits of their own.
"""

import joblib
import pytest

from logged_bandits.nuisance import models

_fitted = {}


@pytest.fixture(scope="module")
def shared_fits():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("fit_outcome", "fit_propensity"):
            patch.setattr(models, name, _remembering(getattr(models, name)))
        yield


def _remembering(fit):
    def fit_once(sample, **options):
        key = joblib.hash((fit.__name__, sample, options))
        if key not in _fitted:
            _fitted[key] = fit(sample, **options)
        return _fitted[key]

    return fit_once
