import numpy as np

import pyneural as pn
from examples import forecast, word_classifier


def test_the_forecaster_beats_the_last_value():
    error, baseline = forecast.main()
    assert error < baseline / 4


def test_the_word_classifier_generalises_and_ignores_padding():
    model, accuracy = word_classifier.main()
    assert accuracy > 0.85
    together = pn.predict(model, word_classifier.encode(["walking", "gniklaw", "incomprehensibilities"]))
    assert together.argmax(1).tolist() == [0, 1, 0]
    np.testing.assert_array_equal(pn.predict(model, word_classifier.encode(["walking"])), together[:1])
