import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.datasets import load_digits

from cdot.datasets import Domain, Stream, digits, from_batches, moons, rotate_images, rotate_points


def test_moons_follow_the_papers_protocol():
    stream = moons()
    assert stream.X.shape == (500, 2)
    assert [d.name for d in stream.domains] == [f"{18 * k}°" for k in range(1, 11)]
    for domain in stream.domains:
        assert np.bincount(domain.y).tolist() == [25, 25]
        assert len(domain.X_test) == 1000


def test_moons_turn_about_the_origin():
    quarter = moons(degrees=90, noise=0).domains[0]
    upper = quarter.X[quarter.y == 0]
    np.testing.assert_allclose(np.linalg.norm(upper, axis=1), 1)
    assert upper[:, 0].max() < 1e-9


def test_random_counts_vary():
    assert len({domain.y.sum() for domain in moons(random_counts=True).domains}) > 3


@pytest.mark.parametrize("generate", [moons, digits])
def test_a_seed_repeats_and_another_differs(generate):
    first, again, other = (generate(n_steps=2, random_state=s).targets[-1] for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_no_source_digit_returns():
    stream = digits(degrees=0, n_steps=3)
    source = {row.tobytes() for row in stream.X}
    assert not any(row.tobytes() in source for batch in stream.targets for row in batch)


def test_images_turn_as_scipy_turns_them():
    images = np.pad(load_digits().images[:3], [(0, 0), (4, 4), (4, 4)]).astype(np.float32)
    angles = [10, 90, 133]
    expected = [
        ndimage.rotate(image, angle, reshape=False, order=1)
        for image, angle in zip(images, angles, strict=True)
    ]
    np.testing.assert_allclose(rotate_images(images, angles), expected, atol=1e-4)


def test_points_turn_counter_clockwise():
    np.testing.assert_allclose(rotate_points(np.array([[1.0, 0]]), 90), [[0, 1]], atol=1e-12)


def test_batches_are_shuffled_with_their_labels():
    y = np.arange(50)
    stream = from_batches("s", [(name, y[:, None], y) for name in "abc"], n_warmup=1)
    (domain,) = stream.domains
    assert (domain.name, len(stream.warmup)) == ("c", 1)
    np.testing.assert_array_equal(domain.X[:, 0], domain.y)
    assert not np.array_equal(domain.y, y)


def test_bad_batches_are_named():
    X, y = np.zeros((3, 1)), np.zeros(3)
    with pytest.raises(ValueError, match="3 rows and 2 labels in batch 'b'"):
        from_batches("s", [("a", X, y), ("b", X, y[:2])])
    with pytest.raises(ValueError, match="has 1 batches"):
        from_batches("s", [("a", X, y)])


def test_a_stream_takes_frames_and_lists():
    frame, y = pd.DataFrame({"a": [1.0, 2.0]}), ["x", "y"]
    stream = Stream("s", frame, y, [Domain.scored_on_itself("1", frame, y)], warmup=[frame])
    assert {type(X) for X in [stream.X, stream.y, *stream.targets, *stream.warmup]} == {np.ndarray}
    with pytest.raises(ValueError, match=r"y has shape \(2, 1\)"):
        Domain.scored_on_itself("1", frame, frame)
