"""Reading PNG, JPEG and TIFF files, whatever their extension says."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, SAMPLEFORMAT

from ugac_med.errors import ScanError
from ugac_med.io.pictures.picture import COLOURS, Picture, check_size

PNG_START, JPEG_START = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TIFF_COLOURS: dict[int, int] = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: COLOURS,
    PHOTOMETRIC.SEPARATED: 4,
}
SEVERAL = "It holds several pictures. Save each in a file of its own."

# What these log names no file, and is either harmless or followed by an error.
for decoder in ("tifffile", "imagecodecs"):
    logging.getLogger(decoder).setLevel(logging.CRITICAL)


def read_picture(path: Path) -> Picture:
    """Raises ScanError."""
    with _decoding():
        with path.open("rb") as file:
            head = file.read(len(PNG_START))
        if head.startswith(PNG_START):
            return _read_png(path)
        if head.startswith(JPEG_START):
            return _read_jpeg(path)
        if head.startswith(TIFF_STARTS):
            with tifffile.TiffFile(path) as tiff:
                return _read_tiff(tiff)
    raise ScanError("Its content is not PNG, JPEG or TIFF." if head else "It is empty.")


def read_half(path: Path, right: bool) -> Picture:
    """One of two pictures that lie side by side. Raises ScanError."""
    both = read_picture(path)
    if (width := both.pixels.shape[1]) % 2:
        raise ScanError(f"It is {width} pixels wide, so it is not two pictures side by side.")
    return replace(both, pixels=np.hsplit(both.pixels, 2)[right])


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (ScanError, MemoryError):
        raise
    except Exception as error:  # changed bytes raise nearly anything in a decoder
        if isinstance(error, OSError) and error.strerror:
            raise ScanError(f"It cannot be read: {error.strerror}.") from error
        raise ScanError("It is damaged, cut short, or coded in an unsupported way.") from error


def _read_png(path: Path) -> Picture:
    with PngImageFile(path) as image:
        check_size(*image.size)
        if image.n_frames > 1:
            raise ScanError(SEVERAL)
        # Pillow would cut 16-bit colour to 8 bits, and fill missing rows with black, in silence.
        samples = imagecodecs.png_decode(path.read_bytes())
        return Picture.of(samples, 8 * samples.itemsize, orientation=_orientation(image))


def _read_jpeg(path: Path) -> Picture:
    with JpegImageFile(path) as image:
        check_size(*image.size)
        inks = image.mode == "CMYK"
        return Picture.of(np.asarray(image), 8, orientation=_orientation(image), inks=inks)


def _orientation(image: ImageFile.ImageFile) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _read_tiff(tiff: tifffile.TiffFile) -> Picture:
    page = tiff.pages.first
    _check_tiff(tiff)
    kind, bits = _photometric(page), page.bitspersample
    samples = page.asarray(maxworkers=1)
    if "S" in page.axes:
        samples = np.moveaxis(samples, page.axes.index("S"), -1)
    samples = samples.reshape(page.imagelength, page.imagewidth, page.samplesperpixel)
    if kind == PHOTOMETRIC.MINISWHITE:
        samples = samples.astype(np.uint16)
        samples[..., 0] = 2**bits - 1 - samples[..., 0]
    if kind == PHOTOMETRIC.PALETTE:
        assert page.colormap is not None
        # The standard asks for 16 bits, which most programs fill from 8 and some leave at 8.
        palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        samples, bits = palette.T[samples[..., 0].astype(np.intp)], 8
    return Picture.of(
        samples,
        bits,
        orientation=int(page.tags.valueof("Orientation", 1)),
        inks=kind == PHOTOMETRIC.SEPARATED,
        alpha="premultiplied" if EXTRASAMPLE.ASSOCALPHA in page.extrasamples else "straight",
    )


def _check_tiff(tiff: tifffile.TiffFile) -> None:
    """TIFF can hold nearly anything. Refuse all that is not known to be one plain picture."""
    page = tiff.pages.first
    check_size(page.imagewidth, page.imagelength)
    others = (other for other in tiff.pages if other.index and not other.aspage().is_reduced)
    # ImageJ can hide a whole stack behind one page.
    if next(others, None) or page.imagedepth > 1 or tiff.series[0].size != page.size:
        raise ScanError(SEVERAL)
    if page.sampleformat != SAMPLEFORMAT.UINT or page.dtype is None or page.dtype.itemsize > 2:
        raise ScanError(
            f"Its samples are of the type {page.dtype}, which has no fixed black and white. "
            "Save it with 8 or 16 bits, unsigned."
        )
    colours = TIFF_COLOURS.get(_photometric(page))
    if colours is None or page.tags.valueof("InkSet", 1) != 1:
        raise ScanError("Its colour space is not grey, RGB, a palette or CMYK. Save it as RGB.")
    may_have_alpha = page.photometric != PHOTOMETRIC.PALETTE
    extra = page.samplesperpixel - colours
    if not 0 <= extra <= may_have_alpha or EXTRASAMPLE.UNSPECIFIED in page.extrasamples:
        raise ScanError(
            f"Its {page.samplesperpixel} channels are not colours and alpha. Save it as RGB."
        )
    parts = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    # tifffile would fill what is missing with black.
    if len(parts) < np.prod(page.chunked) or not all(
        start and 0 < length <= tiff.filehandle.size - start for start, length in parts
    ):
        raise ScanError("It is cut short: part of its pixels is missing.")


def _photometric(page: tifffile.TiffPage) -> int:
    """Of the samples as decoded: a JPEG decoder turns YCbCr into RGB."""
    as_jpeg = page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    is_decoded = as_jpeg and page.photometric == PHOTOMETRIC.YCBCR
    return PHOTOMETRIC.RGB if is_decoded else page.photometric
