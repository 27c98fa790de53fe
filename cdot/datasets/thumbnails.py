"""An image of any depth or transparency as a small square of bytes that still shows it."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import SAMPLEFORMAT

SIGNED = 2
# A picture with no visible pixel darker than this would be lost on white.
PALE = 224
# Fewer grey levels than this, of 256, are left where 12 bits are taken for 16.
FAINT = 16


class Thumbnail(NamedTuple):
    """`peak` is the file's brightest value, as Pillow reads it. `is_deep` is for over 8 bits."""

    pixels: np.ndarray
    is_deep: bool = False
    peak: int = 255


def thumbnail(stored: Image.Image, mode: str, size: int) -> Thumbnail:
    """Upright and opaque. Deep grey stays unscaled, since one file does not show its range."""
    if stored.mode == "F":
        raise ValueError("its pixels are floating-point, with no known range; save 8 or 16 bits")
    is_deep = stored.mode.startswith("I") or ";16" in str(getattr(stored, "tile", ""))
    stored.draft(mode, (size, size))  # a JPEG then decodes at a fraction of its full size
    image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I"):
        values = _unsigned(np.asarray(image), stored)
        image, peak = Image.fromarray(values.astype(np.float32)), int(values.max())
    else:
        image = _opaque(image).convert(mode)
        peak = int(np.max(image.getextrema())) if is_deep else 255
    pixels = np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))
    return Thumbnail(pixels, is_deep, peak)


def as_bytes(thumbnails: Sequence[Thumbnail], files: Sequence[Path]) -> list[np.ndarray]:
    """Scale deep grey by the bits that the brightest file uses, so that a change of light shows."""
    peak = max((each.peak for each in thumbnails if each.pixels.dtype != np.uint8), default=0)
    unit = 2 ** max(0, peak.bit_length() + peak.bit_length() % 2 - 8)
    images, faint = [], []
    for (pixels, is_deep, own_peak), file in zip(thumbnails, files, strict=True):
        scale = 1 if pixels.dtype == np.uint8 else unit
        images.append(np.minimum(pixels // scale, 255).astype(np.uint8))
        if is_deep and 0 < own_peak < FAINT * scale:
            faint.append(file)
    if faint:
        warnings.warn(
            f"{len(faint)} of the images, such as {faint[0]}, are nearly black at 8 bits. If they "
            "hold fewer bits than their files or the other images do, save them at full range.",
            stacklevel=5,
        )
    return images


def _unsigned(values: np.ndarray, stored: Image.Image) -> np.ndarray:
    # Pillow reads a TIFF's unsigned 32 bits as signed.
    if stored.format == "TIFF" and SIGNED not in getattr(stored, "tag_v2", {}).get(
        SAMPLEFORMAT, ()
    ):
        return values.astype(np.uint32)
    if values.min() < 0:
        raise ValueError("it has negative pixels, with no known range; save it unsigned")
    return values


def _opaque(image: Image.Image) -> Image.Image:
    """On white, as a viewer shows it, or on black if the picture is itself white."""
    if not image.has_transparency_data:
        return image
    image = image.convert("RGBA")
    visible = np.asarray(image.convert("L"))[np.asarray(image.getchannel("A")) > 0]
    background = "black" if visible.size and visible.min() >= PALE else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image)
