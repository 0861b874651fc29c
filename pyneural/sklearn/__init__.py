"""`MLPClassifier` and `MLPRegressor`, which replace scikit-learn's by a change of import."""

from pyneural._extras import import_extra

import_extra("sklearn", "sklearn", "pyneural.sklearn")

from pyneural.sklearn.classifier import MLPClassifier  # noqa: E402
from pyneural.sklearn.regressor import MLPRegressor  # noqa: E402

__all__ = ["MLPClassifier", "MLPRegressor"]
