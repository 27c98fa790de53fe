import gzip
import hashlib
import struct
import tracemalloc

import numpy as np
import pytest

from cdot.datasets import DataError, load, load_mnist, mnist, rotate_images, swirl_images


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (130, 6, 6), dtype=np.uint8)
    labels = np.arange(130, dtype=np.uint8)  # a label tells which image it belongs to
    return images[:100], labels[:100], images[100:], labels[100:]


@pytest.fixture
def mirror(server, arrays, monkeypatch):
    for name, array in zip(mnist.FILES, arrays, strict=True):
        server.files[f"{name}.gz"] = gzip.compress(idx(array))
    sums = tuple(hashlib.md5(body).hexdigest() for body in server.files.values())
    monkeypatch.setitem(mnist.MIRRORS, "mnist", mnist.Mirror(server.url, sums))
    return server


def test_files_download_once(mirror, arrays, tmp_path):
    for _ in range(2):
        np.testing.assert_equal(load_mnist(tmp_path), arrays)
    assert len(mirror.requests) == 4


@pytest.mark.parametrize("fault", ["absent", "cut short", "altered"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(fault, mirror, tmp_path):
    name = f"{mnist.FILES[0]}.gz"
    mirror.cuts_short = fault == "cut short"
    if fault != "cut short":
        mirror.files[name] = None if fault == "absent" else gzip.compress(b"other")
    with pytest.raises(DataError) as caught:
        load_mnist(tmp_path)
    assert f"{mirror.url}{name} by hand and save it as {tmp_path / 'mnist' / name}" in str(
        caught.value
    )
    assert not [file for file in tmp_path.rglob("*") if file.is_file()]


@pytest.mark.parametrize(
    "damage",
    [
        lambda packed: packed[:50],
        lambda packed: b"",
        lambda packed: b"<html>Not found</html>",
        lambda packed: gzip.compress(gzip.decompress(packed)[:-1]),
        lambda packed: packed[:30] + bytes(20) + packed[50:],
    ],
)
def test_a_damaged_file_is_named(damage, mirror, tmp_path):
    load_mnist(tmp_path)
    file = tmp_path / "mnist" / f"{mnist.FILES[2]}.gz"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(DataError, match=f"{file.name} cannot be read.*{mirror.url}"):
        load_mnist(tmp_path)


def test_unpacked_files_of_any_set_are_read_from_cdot_data(arrays, tmp_path, monkeypatch):
    monkeypatch.setenv("CDOT_DATA", str(tmp_path))
    with pytest.raises(DataError, match="is missing"):
        load_mnist(variant="letters")
    (tmp_path / "letters").mkdir()
    for name, array in zip(mnist.FILES, arrays, strict=True):
        (tmp_path / "letters" / name).write_bytes(idx(array))
    np.testing.assert_equal(load_mnist(variant="letters"), arrays)


def test_each_image_is_used_once_at_its_angle(mirror, arrays, tmp_path):
    stream = mnist.rotated_mnist(
        tmp_path, warmup_angles=[0, 90], online_angles=[180, 270], warmup_size=20, batch_size=5
    )
    images = np.concatenate(arrays[::2])
    upright = [stream.X, stream.warmup[0], np.rot90(stream.warmup[1], -1, (1, 2))]
    for turns, domain in enumerate(stream.domains, 2):
        for X, y in [(domain.X, domain.y), (domain.X_test, domain.y_test)]:
            upright.append(np.rot90(X, -turns, (1, 2)))
            np.testing.assert_array_equal(upright[-1], images[y])
    assert sorted(map(bytes, np.concatenate(upright))) == sorted(map(bytes, images))


def test_too_few_images_are_refused(mirror, tmp_path):
    with pytest.raises(ValueError, match="needs over 20640 images, and there are 100"):
        load("rotated-mnist", folder=tmp_path)


def test_a_swirl_turns_the_centre_and_leaves_the_rim():
    ramp = np.tile(np.arange(101, dtype=np.float32), (1, 101, 1))
    swirled = swirl_images(ramp, 40)
    centre = np.s_[0, 49:52, 49:52]
    np.testing.assert_allclose(swirled[centre], rotate_images(ramp, 40)[centre], atol=0.05)
    np.testing.assert_allclose(swirled[0, 0, :40], ramp[0, 0, :40], atol=1e-4)


def test_the_papers_protocol_on_real_mnist_is_held_once(data_folder):
    tracemalloc.start()
    stream = load("rotated-mnist", folder=data_folder)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert stream.X.shape == (39_360, 28, 28)
    assert [len(batch) for batch in stream.warmup] == [1000] * 20
    assert [(d.name, len(d.X), len(d.X_test)) for d in stream.domains] == [
        (f"{angle}°", 64, 1000) for angle in range(120, 175, 6)
    ]
    assert held < 1.1 * 70_000 * 28 * 28


def test_kumars_protocol_scores_only_the_end(data_folder):
    stream = load("gradual-mnist", folder=data_folder)
    assert len(stream.X) == 5000
    assert [(len(d.X), len(d.X_test)) for d in stream.domains] == [(2000, 0)] * 20 + [
        (2000, 10_000)
    ]


def test_pixels_are_pooled(data_folder):
    stream = load("mnist-pixels", folder=data_folder)
    assert [batch.shape for batch in [stream.X, *stream.targets]] == [(800, 196)] * 13
    assert stream.X.mean() == pytest.approx(0.1307, abs=0.005)  # MNIST's well-known mean
