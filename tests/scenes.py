"""Generated photos, and the maps or labels that belong to them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

# Land, water, road and building.
PHOTO_COLOURS = np.array([(70, 105, 55), (25, 50, 95), (125, 125, 125), (170, 85, 65)])
MAP_COLOURS = np.array([(235, 230, 215), (130, 185, 250), (250, 190, 70), (110, 100, 120)])
GRAIN = 12
# Wall, window and ledge.
LABEL_COLOURS = np.array([(20, 40, 220), (60, 230, 200), (250, 90, 20)])


def scene(number: int, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The photo and the map, each (H, W, 3) of 8 bits."""
    random = np.random.default_rng(number)

    def field(sigma: float) -> np.ndarray:
        values = ndimage.gaussian_filter(random.normal(size=(height, width)), sigma, mode="wrap")
        return (values - values.mean()) / values.std()

    water = (field(9) > 0.8).astype(np.uint8)
    plan = Image.fromarray(water)
    draw = ImageDraw.Draw(plan)
    for _ in range(max(width * height // 1200, 1)):
        corner = random.integers((width, height))
        draw.rectangle([*corner, *(corner + random.integers(6, 14, 2))], fill=3)
    for _ in range(max(round((width + height) / 120), 1)):
        (left, right), (top, bottom) = (
            random.integers(height, size=2),
            random.integers(width, size=2),
        )
        ends = [0, left, width, right] if random.random() < 0.5 else [top, 0, bottom, height]
        draw.line(ends, fill=2, width=5)
    kinds = np.asarray(plan)
    photo = PHOTO_COLOURS[kinds] * (1 + 0.08 * field(12))[..., None]
    photo += (0.5 * GRAIN * field(0.8))[..., None]
    return photo.clip(0, 255).astype(np.uint8), MAP_COLOURS[kinds].astype(np.uint8)


def house(number: int, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The photo and its labels. Each house has colours of its own, so only shapes tell."""
    random = np.random.default_rng(number)
    rows, columns = (
        (np.arange(side) + random.integers(20)) % random.integers(15, 19)
        for side in (height, width)
    )
    kinds = ((rows < 8)[:, None] & (columns < 8)).astype(int)
    kinds[(rows == 11) | (rows == 12)] = 2
    shades = random.uniform(90, 160) + random.choice([-1, 1], 3) * [0, 50, 50]
    photo = (shades[:, None] + random.normal(0, 8, (3, 3)))[kinds]
    photo += random.normal(0, 8, (height, width, 1))
    return photo.clip(0, 255).astype(np.uint8), LABEL_COLOURS[kinds].astype(np.uint8)


def write_scenes(root: Path, train: int, test: int, draw=scene) -> Path:
    """CycleGAN's layout. No scene is in both training folders, and the test folders are pairs."""
    for number in range(2 * train + test):
        width, height = np.random.default_rng([number, 1]).integers(96, 161, 2)
        photo, chart = draw(number, int(width), int(height))
        if number < 2 * train:
            parts = {"trainB": chart} if number % 2 else {"trainA": photo}
        else:
            parts = {"testA": photo, "testB": chart}
        for folder, pixels in parts.items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / folder / f"{number:03d}.png")
    return root


def read_all(folder: Path) -> list[np.ndarray]:
    return [np.asarray(Image.open(path)) for path in sorted(folder.glob("*.png"))]


def errors(sources: list, translations: list, truths: list) -> dict[str, float]:
    """Mean absolute errors: the model's, a copy's, and that of the best single colour."""
    source, translation, truth = (
        np.concatenate([picture.reshape(-1, 3) for picture in pictures]).astype(float)
        for pictures in (sources, translations, truths)
    )
    guesses = {"model": translation, "copy": source, "flat": np.median(truth, axis=0)}
    return {name: float(np.abs(guess - truth).mean()) for name, guess in guesses.items()}
