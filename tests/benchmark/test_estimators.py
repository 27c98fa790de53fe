import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from cdot.benchmark import ATC, COT, AverageConfidence


def calibrated(seed, scale=2.0):
    rng = np.random.default_rng(seed)
    proba = softmax(scale * rng.normal(size=(3000, 3)), axis=1)
    return proba, rng.multinomial(1, proba).argmax(axis=1)


@pytest.mark.parametrize("kind", [AverageConfidence, ATC, COT])
def test_an_overconfident_classifier_is_estimated_well_without_drift(kind):
    (held_out, codes), (batch, truth) = calibrated(0), calibrated(1)
    held_out, batch = (softmax(3 * np.log(each), axis=1) for each in (held_out, batch))
    accuracy = np.mean(batch.argmax(axis=1) == truth)
    assert kind(held_out, codes)(batch) == pytest.approx(accuracy, abs=0.03)
    assert AverageConfidence(held_out, codes, calibrate=False)(batch) > accuracy + 0.1


def test_atc_gives_the_held_out_accuracy_even_when_scores_tie():
    proba = np.array([[1.0, 0.0]] * 8 + [[0.6, 0.4]] * 2)
    atc = ATC(proba, np.array([0] * 6 + [1] * 4), calibrate=False)
    assert atc(proba) == pytest.approx(0.6)
    assert atc(proba[8:]) == 0


def test_cot_is_the_best_matching_of_rows_to_one_hot_labels():
    batch, codes = calibrated(2)[0][:30], np.repeat([0, 1, 2], [5, 10, 15])
    distances = np.abs(batch[:, None] - np.eye(3)[codes]).sum(axis=2)
    error = distances[linear_sum_assignment(distances)].mean() / 2
    assert COT(batch, codes, calibrate=False)(batch) == pytest.approx(1 - error)


def test_bad_input_is_named():
    proba, codes = calibrated(0)
    with pytest.raises(ValueError, match="positions, from 0 to 2"):
        ATC(proba, codes + 1)
    with pytest.raises(ValueError, match="rows of 3 probabilities"):
        ATC(proba, codes)(proba[:, :2])
