"""Every way to store a picture must give its true pixels, or an error."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from ugac_med.errors import ScanError
from ugac_med.io.pictures.picture import INKS, TRANSPARENT
from ugac_med.io.pictures.reader import read_picture

RANDOM = np.random.default_rng(0)
DEEP = RANDOM.integers(2**16, size=(21, 34, 4), dtype=np.uint16)
FLAT = (DEEP >> 8).astype(np.uint8)
SMOOTH = np.dstack([*np.mgrid[40:168:4, 60:204:3], np.full((32, 48), 200)]).astype(np.uint8)


def png(path, samples, bits, size=None, **chunks):
    """From the standard, so that no library checks itself."""
    height, width, count = samples.shape
    header = struct.pack(">IIBB3x", *(size or (width, height)), bits, [0, 4, 2, 6][count - 1])
    rows = b"".join(b"\0" + row.astype(f">u{bits // 8}").tobytes() for row in samples)
    content = b"\x89PNG\r\n\x1a\n"
    for name, data in {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}.items():
        body = name.encode() + data
        content += struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))
    path.write_bytes(content)
    return path


def on_white(samples):
    values = samples / np.iinfo(samples.dtype).max
    if values.shape[2] in (2, 4):
        values = values[..., :-1] * values[..., -1:] + 1 - values[..., -1:]
    return np.broadcast_to(values, (*values.shape[:2], 3))


def assert_reads(path, expected, within=1e-6):
    np.testing.assert_allclose(read_picture(path).pixels, expected, rtol=0, atol=within)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("source", [FLAT, DEEP], ids=["8", "16"])
def test_no_bit_is_lost(source, count, tmp_path):
    samples, bits = source[..., :count], 8 * source.itemsize
    paths = [png(tmp_path / "a.png", samples, bits)]
    kind = {"photometric": "rgb" if count > 2 else "minisblack"}
    kind["extrasamples"] = [] if count % 2 else ["unassalpha"]
    for number, layout in enumerate(
        [{"byteorder": ">"}, {"compression": "lzw", "predictor": True}, {"tile": (16, 16)}]
    ):
        paths.append(tmp_path / f"{number}.tif")
        tifffile.imwrite(paths[-1], samples.squeeze(), **kind, **layout)
    if count > 1:
        paths.append(tmp_path / "planes.tif")
        tifffile.imwrite(paths[-1], np.moveaxis(samples, 2, 0), planarconfig="separate", **kind)
    for path in paths:
        assert_reads(path, on_white(samples))
        picture = read_picture(path)
        assert (picture.bits, picture.warnings) == (bits, () if count % 2 else (TRANSPARENT,))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("mode", ["1", "P"])
def test_palettes_and_single_bits(mode, name, tmp_path):
    image = Image.fromarray(FLAT[..., :3]).convert(mode)
    image.save(tmp_path / name)
    assert_reads(tmp_path / name, np.asarray(image.convert("RGB")) / 255)


def test_a_small_palette_with_transparency(tmp_path):
    image = Image.fromarray(FLAT).quantize(4)
    image.save(tmp_path / "a.png", bits=2)
    assert_reads(tmp_path / "a.png", on_white(np.asarray(image.convert("RGBA"))))


@pytest.mark.parametrize("source", [FLAT, DEEP], ids=["8", "16"])
@pytest.mark.parametrize("count", [1, 3])
def test_a_colour_that_stands_for_transparent(source, count, tmp_path):
    samples = source[..., :count]
    key = samples[2, 3].astype(">u2").tobytes()
    expected = np.where((samples == samples[2, 3]).all(2, keepdims=True), 1, on_white(samples))
    assert_reads(png(tmp_path / "a.png", samples, 8 * source.itemsize, tRNS=key), expected)


def test_rarer_tiffs(tmp_path):
    path, grey = tmp_path / "a.tif", DEEP[..., :1]
    tifffile.imwrite(path, grey[..., 0], photometric="miniswhite")
    assert_reads(path, 1 - on_white(grey))
    tifffile.imwrite(path, grey[..., 0] >> 4, bitspersample=12)
    assert_reads(path, on_white(grey), 1 / 4095)
    multiplied = np.dstack([DEEP[..., :3] * (DEEP[..., 3:] / 65535), DEEP[..., 3]]).round()
    tifffile.imwrite(path, multiplied.astype(np.uint16), extrasamples=["assocalpha"])
    assert_reads(path, on_white(DEEP), 1 / 65535)
    with tifffile.TiffWriter(path) as writer:
        writer.write(FLAT[..., :3], metadata=None)
        writer.write(FLAT[::2, ::2, :3], subfiletype=1, metadata=None)  # a thumbnail
    assert_reads(path, on_white(FLAT[..., :3]))
    tifffile.imwrite(path, SMOOTH, compression="jpeg")
    assert_reads(path, SMOOTH / 255, 0.04)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {"quality": 95}),
        ("jpeg.png", {"format": "JPEG", "quality": 95, "progressive": True}),
        ("a.tif", {}),
        ("a.tif", {"compression": "jpeg", "quality": 95}),
    ],
)
def test_lossy_pictures_and_inks(mode, name, options, tmp_path):
    image = Image.fromarray(SMOOTH).convert(mode)
    image.save(tmp_path / name, **options)
    assert_reads(tmp_path / name, np.asarray(image.convert("RGB")) / 255, 0.04)
    assert read_picture(tmp_path / name).warnings == ((INKS,) if mode == "CMYK" else ())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_it_is_turned_upright(orientation, tmp_path):
    image = Image.fromarray(SMOOTH)
    exif = image.getexif()
    exif[ExifTags.Base.Orientation] = orientation
    upright = np.asarray(ImageOps.exif_transpose(image)) / 255
    for name in ("a.jpg", "a.png"):
        image.save(tmp_path / name, exif=exif, quality=95)
    tifffile.imwrite(tmp_path / "a.tif", SMOOTH, extratags=[(274, "H", 1, orientation)])
    png(tmp_path / "deep.png", SMOOTH * np.uint16(257), 16, eXIf=exif.tobytes()[6:])
    for path in tmp_path.iterdir():
        assert_reads(path, upright, 0.04)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (3, 1), (3, 4)])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_tiny_grey_picture_is_not_taken_for_colours(shape, name, tmp_path):
    samples = FLAT[: shape[0], : shape[1], :1]
    Image.fromarray(samples[..., 0]).save(tmp_path / name)
    assert_reads(tmp_path / name, on_white(samples))


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (FLAT[..., 0].astype(np.float32), {}, "float32"),
        (FLAT[..., 0].astype(np.int16), {}, "int16"),
        (FLAT[..., 0].astype(np.uint32), {}, "uint32"),
        (FLAT.T, {"photometric": "minisblack"}, "several pictures"),
        (FLAT.T, {"imagej": True, "truncate": True, "photometric": "minisblack"}, "several"),
        (FLAT[..., :3], {"photometric": "cielab"}, "colour space"),
        (FLAT[..., :3], {"photometric": "minisblack", "planarconfig": "contig"}, "3 channels"),
        (FLAT[..., :2], {"photometric": "minisblack", "planarconfig": "contig"}, "2 channels"),
    ],
)
def test_a_tiff_that_is_no_plain_picture_is_refused(samples, options, message, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", samples, **options)
    with pytest.raises(ScanError, match=message):
        read_picture(tmp_path / "a.tif")


def test_an_animation_and_a_huge_picture_are_refused(tmp_path):
    frames = [Image.fromarray(FLAT[..., index]) for index in (0, 1)]
    frames[0].save(tmp_path / "moving.png", save_all=True, append_images=frames[1:])
    with pytest.raises(ScanError, match="several pictures"):
        read_picture(tmp_path / "moving.png")
    with pytest.raises(ScanError, match="90000 × 90000 pixels, and the limit is 25 million"):
        read_picture(png(tmp_path / "huge.png", FLAT, 8, size=(90_000, 90_000)))


@pytest.mark.parametrize("bits", [8, 16])
def test_a_png_that_lacks_rows_or_has_a_changed_byte_is_refused(bits, tmp_path):
    with pytest.raises(ScanError, match="damaged"):
        read_picture(png(tmp_path / "short.png", FLAT, bits, size=(34, 40)))
    content = bytearray(png(tmp_path / "a.png", FLAT, bits).read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(ScanError, match="damaged"):
        read_picture(tmp_path / "a.png")


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
def test_a_file_that_is_cut_short_is_refused(kept, tmp_path, capfd, caplog):
    for name in ("a.png", "a.jpg", "a.tif"):
        Image.fromarray(FLAT[..., :3]).save(tmp_path / name)
    Image.fromarray(FLAT[..., :3]).save(tmp_path / "lzw.tif", compression="tiff_lzw")
    tifffile.imwrite(tmp_path / "tiles.tif", DEEP, tile=(16, 16), compression="zlib")
    png(tmp_path / "deep.png", DEEP, 16)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
        with pytest.raises(ScanError):
            read_picture(path)
    assert (capfd.readouterr().err, caplog.text) == ("", "")
