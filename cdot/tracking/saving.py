"""From a model to a saved file. `loading` is the way back."""

from typing import TYPE_CHECKING

import numpy as np

from . import description, storage
from .track import Track

if TYPE_CHECKING:
    from .estimator import CDOT


def save(model: "CDOT", path: storage.Place) -> None:
    parameters = model.get_params(deep=False)
    code = [name for name in storage.CODE if parameters.pop(name) is not None]
    if not isinstance(model.random_state, int | np.integer):
        parameters["random_state"] = None
    parameters["device"] = None if model.device is None else str(model.device)
    parameters["drifting"] = None if model.drifting is None else list(model.drifting)
    columns = {
        "n_given": getattr(model, "n_features_in_", None),
        "feature_names": getattr(model, "feature_names_in_", None),
        "names": model._column_names,
        "categories": model._categories,
    }
    user_classifier = isinstance(model._track, Track) and model._track.source.user_classifier
    added = user_classifier.added if user_classifier else ()
    record = model.classes_, model.history_, model.metadata_, model._seed
    saved = description.Saved(parameters, code, columns, *record, model._course, added)
    storage.write(path, description.describe(saved))
