import io
import shutil
import struct

import numpy as np
import pytest
from PIL import Image, ImageFile
from scipy.io import loadmat

from cdot.datasets import DataError, caltran, from_image_folder, portraits

SMALL = {"domain_size": 20, "n_warmup": 2, "n_online": 3}


def has_vertical_stripes(images):
    grey = images.reshape(len(images), -1, *images.shape[-2:]).mean(axis=1)
    return grey.mean(axis=1).std(axis=1) > grey.mean(axis=2).std(axis=1)


def test_portraits_go_by_year_across_both_folders(portraits_folder):
    stream = portraits(portraits_folder, **SMALL)
    assert (stream.X.shape, stream.X.dtype) == ((20, 32, 32), np.uint8)
    assert [d.name for d in stream.domains] == ["1935-1944", "1945-1954", "1955-1964"]
    assert np.all(np.diff([X.mean() for X in [stream.X, *stream.warmup, *stream.targets]]) > 0)
    for domain in stream.domains:
        np.testing.assert_array_equal(has_vertical_stripes(domain.X), domain.y == 1)


def test_absent_or_incomplete_portraits_name_the_archive(portraits_folder, tmp_path):
    with pytest.raises(DataError, match=r"is missing.*tar\.gz"):
        portraits(tmp_path)
    with pytest.raises(DataError, match=r"120 portraits of 37000.*tar\.gz"):
        portraits(portraits_folder)


def test_caltran_has_windows_and_bears_a_truncated_frame(caltran_folder):
    stream = caltran(caltran_folder, n_warmup=2)
    assert [X.shape for X in [stream.X, *stream.warmup, *stream.targets]] == [(15, 3, 64, 64)] * 6
    assert stream.domains[0].name == "2013-03-05 22:27"
    np.testing.assert_array_equal(has_vertical_stripes(stream.X), stream.y == 1)
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("kept", [0, 100, 400])
def test_a_damaged_caltran_index_is_named(kept, caltran_folder, tmp_path):
    index = "caltran/caltran_dataset_labels.mat"
    (tmp_path / "caltran").mkdir()
    (tmp_path / index).write_bytes((caltran_folder / index).read_bytes()[:kept])
    with pytest.raises(DataError, match=r"labels\.mat cannot be read"):
        caltran(tmp_path)


def test_the_real_caltran_index_gives_the_papers_split(data_folder, tmp_path):
    (tmp_path / "caltran").mkdir()
    index = shutil.copy(
        data_folder / "caltran" / "caltran_dataset_labels.mat", tmp_path / "caltran"
    )
    with pytest.raises(DataError, match=r"\.jpg is missing.*berkeleyvision"):
        caltran(tmp_path)
    Image.new("RGB", (8, 8)).save(frame := io.BytesIO(), "JPEG")
    for name in loadmat(index, squeeze_me=True)["names"]:
        (tmp_path / "caltran" / f"{name}.jpg").write_bytes(frame.getvalue())
    stream = caltran(tmp_path, size=4)
    sizes = [len(X) for X in [stream.X, *stream.warmup, *stream.targets]]
    assert (len(stream.warmup), len(stream.domains), sum(sizes)) == (18, 18, 5432)
    assert set(stream.y) == {-1, 1}


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


@pytest.mark.parametrize(
    "periods", [["2", "9", "10"], ["week 2", "week 9", "week 10"], ["2023-12", "2024-2", "2024-10"]]
)
def test_a_folder_of_images_goes_in_time_order(periods, tmp_path):
    for step, period in enumerate(periods):
        save(Image.new("L", (9, 5), step), tmp_path / period / "cat" / "a.PNG")
        save(
            Image.new("RGBA", (7, 7), (step, step, step, 255)), tmp_path / period / "dog" / "b.png"
        )
        (tmp_path / period / "cat" / "._a.PNG").write_bytes(b"left by macOS")
        (tmp_path / period / "dog" / "Thumbs.db").write_bytes(b"left by Windows")
    stream = from_image_folder(tmp_path, size=4)
    assert (stream.X.shape, sorted(stream.y)) == ((2, 3, 4, 4), ["cat", "dog"])
    assert [(d.name, d.X.max()) for d in stream.domains] == [(periods[1], 1), (periods[2], 2)]


def test_photos_are_upright_and_16_bits_are_scaled(tmp_path):
    pixels = np.arange(0, 256, 16, dtype=np.uint8).reshape(4, 4)
    exif = Image.Exif()
    exif[0x0112] = 3  # the camera was upside down
    save(Image.fromarray(np.rot90(pixels, 2)), tmp_path / "1" / "a" / "photo.png", exif=exif)
    save(Image.fromarray(pixels.astype(np.uint16) * 257), tmp_path / "2" / "a" / "scan.png")
    stream = from_image_folder(tmp_path, size=4, colour=False)
    np.testing.assert_array_equal([stream.X[0], stream.domains[0].X[0]], [pixels, pixels])


def test_a_wrong_layout_or_a_broken_image_is_named(tmp_path):
    with pytest.raises(DataError, match="<period>"):
        from_image_folder(tmp_path)
    save(Image.new("L", (4, 4)), tmp_path / "1" / "a" / "good.png")
    (tmp_path / "1" / "a" / "bad.jpg").write_text("no image")
    with pytest.raises(DataError, match=r"bad\.jpg cannot be read"):
        from_image_folder(tmp_path)
    save(Image.new("L", (4, 4)), tmp_path / "1" / "a" / "more" / "deep.png")
    with pytest.raises(DataError, match=r"deep\.png is not at"):
        from_image_folder(tmp_path)


RAMP = np.arange(0, 256, 16, dtype=np.uint8).reshape(4, 4)


def read_back(folder, first, second, suffix="png", colour=False, **options):
    for period, image in enumerate([first, second]):
        save(image, folder / str(period) / "a" / f"image.{suffix}", **options)
    stream = from_image_folder(folder, size=4, colour=colour)
    return stream.X[0], stream.domains[0].X[0]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_black_or_white_ink_on_a_transparent_ground_shows(mode, tmp_path):
    ink = np.eye(4, dtype=np.uint8)

    def drawing(level):
        if mode != "P":
            return Image.fromarray(np.dstack([np.full_like(ink, level), 255 * ink])).convert(mode)
        image = Image.fromarray(ink)
        image.putpalette([level] * 6)
        image.info["transparency"] = 0
        return image

    black, white = read_back(tmp_path, drawing(0), drawing(255))
    np.testing.assert_array_equal([black, white], [255 * (1 - ink), 255 * ink])


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    ("bits", "dtype", "suffix"),
    [
        *((bits, np.uint16, "png") for bits in (8, 10, 12, 16)),
        (12, ">u2", "tif"),
        *((bits, np.int32, "tif") for bits in (8, 16, 24, 30)),
    ],
)
def test_deep_images_fill_the_range_and_a_dim_one_stays_dim(bits, dtype, suffix, colour, tmp_path):
    deep = RAMP.astype(np.int64) << (bits - 8)
    images = (Image.fromarray(x.astype(dtype)) for x in (deep // 4, deep))
    dim, bright = read_back(tmp_path, *images, suffix, colour)
    assert bright.shape == ((3, 4, 4) if colour else (4, 4))
    assert (bright == RAMP).all() and (dim == RAMP // 4).all()


def test_the_top_bit_of_a_32_bit_tiff_is_a_sign_only_if_the_file_says_so(tmp_path):
    image = Image.fromarray((RAMP.astype(np.uint32) << 24).view(np.int32))
    with pytest.raises(DataError, match="negative pixels"):
        read_back(tmp_path, image, image, "tif")
    # Pillow writes only the signed kind. This is its SampleFormat entry, less the value.
    entry = struct.pack("<HHI", 339, 3, 1)
    for file in tmp_path.rglob("*.tif"):
        file.write_bytes(file.read_bytes().replace(entry + b"\2", entry + b"\1"))
    np.testing.assert_array_equal(from_image_folder(tmp_path, size=4, colour=False).X[0], RAMP)


def test_an_image_that_a_deeper_one_turns_black_is_named(tmp_path):
    images = (Image.fromarray(RAMP.astype(np.uint16) << shift) for shift in (0, 8))
    with pytest.warns(UserWarning, match=r"1 of the images, such as .*0.a.image\.png"):
        read_back(tmp_path, *images)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limit", [4, 10])
def test_an_oversized_image_is_named(limit, monkeypatch, tmp_path):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    with pytest.raises(DataError, match=r"image\.png is too large.*MAX_IMAGE_PIXELS"):
        read_back(tmp_path, *[Image.fromarray(RAMP)] * 2)
