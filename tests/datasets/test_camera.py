import numpy as np
import pytest
from scipy import ndimage

from cdot.datasets import CAMERA_FAULTS, corrupt_images, from_batches, moons, with_camera_faults


def photos(*shape):
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).random(shape), 1, axes=(-2, -1))
    return np.rint(255 * (smooth - smooth.min()) / np.ptp(smooth)).astype(np.uint8)


@pytest.mark.parametrize("shape", [(4, 20, 30), (4, 3, 30, 20), (4, 2, 20, 20)])
@pytest.mark.parametrize("fault", CAMERA_FAULTS)
def test_a_fault_grows_with_its_severity_and_treats_bytes_and_floats_alike(fault, shape):
    X = photos(*shape)
    X.flags.writeable = False
    none, mild, full = (corrupt_images(X, fault, severity) for severity in (0, 0.5, 1))
    assert (full.shape, full.dtype) == (X.shape, X.dtype)
    errors = [np.abs(each.astype(int) - X).mean() for each in (none, mild, full)]
    assert 0 == errors[0] < errors[1] < errors[2]
    floats = corrupt_images(X / np.float32(255), fault)
    assert floats.dtype == np.float32
    np.testing.assert_allclose(255 * floats, full, atol=0.51)


@pytest.mark.parametrize("abrupt", [False, True])
def test_faults_take_turns_on_the_online_domains(abrupt):
    X, y = np.full((4, 8, 8), 0.5), np.arange(4)
    clean = from_batches("grey", [(str(i), X, y) for i in range(8)], n_warmup=1)
    stream = with_camera_faults(clean, ["dimming", "noise"], abrupt=abrupt)
    np.testing.assert_array_equal([stream.X, *stream.warmup], [X, X])
    levels = np.array([1, 1, 1] if abrupt else [0.5, 1, 0.5])
    assert [d.X.mean() for d in stream.domains[:3]] == pytest.approx(0.5 * 0.2**levels)
    assert [d.X.std() for d in stream.domains[3:]] == pytest.approx(0.12 * levels, rel=0.2)
    assert all(np.array_equal(d.X, d.X_test) for d in stream.domains)
    assert stream.protocol["abrupt"] is abrupt


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: corrupt_images(X, "snow"), "Unknown fault 'snow'"),
        (lambda X: corrupt_images(X, "fog", 5), "severity"),
        (lambda X: corrupt_images(X.astype(float), "fog"), "floats from 0 to 1"),
        (lambda X: corrupt_images(X.transpose(0, 2, 3, 1), "fog"), "channels, height"),
        (lambda X: with_camera_faults(moons()), "take images"),
        (lambda X: with_camera_faults(moons(n_steps=3)), "from 1 to 3 faults"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(photos(2, 3, 8, 8))
