"""The direct checks of a scan. Each holds one measure against a limit that the corpus stays within.

A fault spoils the measures that come after it, so only the first that is found is told.
"""

from collections.abc import Iterator, Mapping

from ugac_med.findings import Finding, Kind
from ugac_med.inference.measures import Measures
from ugac_med.inference.orientation import POSES

CONTRASTS = ("t1", "t2", "flair")
LENGTH_MARGINS = (0.65, 1.4)  # a stripped brain has 0.8 of its head's length
WIDEST_EDGES_MM = {"t1": 2.6, "t2": 2.25, "flair": 2.25}
MOST_SMEAR = 0.008
LEAST_SPREAD = {"t1": 0.085, "t2": 0.2, "flair": 0.09}
# A spin echo shows an adult with as little contrast as a baby has, so a grown head may have less.
GROWN_MM, GROWN_SHARE = 175, 0.7
LOW_SPREAD = {"t1": 0.105, "t2": 0.31, "flair": 0.12}
MOST_SPREAD = {"t1": 0.55, "t2": 0.85, "flair": 0.37}
LIFTED_BLACK = {"t1": 0.55, "t2": 0.76, "flair": 0.55}
WHITE_MATTER = {"t1": 0.8, "t2": 0.25, "flair": 0.6}  # the quantile of the brain that lies in it
# Between the two values either contrast passes, and so it does if one half of the brain passes.
BRIGHT_FLUID = (1.2, 1.5)  # the corpus's T1s and FLAIRs reach 1.15, and its T2s start at 1.45
BRIGHT_CORTEX = (0.85, 0.96)  # its T1s reach 0.84, and its FLAIRs start at 0.98
BRIGHT_TAIL = 1.8  # its T1s and FLAIRs reach 1.2, and its T2s start at 2.8
DARK_LINES = 0.88  # of bright fluid: its T1s reach 0.81, and its FLAIRs start at 0.96
SIDES = (("left", "right"), ("back", "front"), ("bottom", "top"))

SENTENCES = {
    "negated": "Its air is brighter than its head: it is negated or inverted. Invert it back.",
    "negative": "{share:.0%} of its brain lies below zero, as in a real-valued inversion recovery. "
    "Give a magnitude image.",
    "noisy": "Its noise is {share:.0%} of the brain's signal. Give a better scan.",
    "no_air": "Its corners are {share:.0%} as bright as its head, where air is dark. Mask a noisy "
    "background, as an MP2RAGE has, or give the scan uncropped.",
    "clipped": "{share:.0%} of its tissue has one and the same highest value, so its bright end "
    "was clipped. Convert it again from the original.",
    "repeated": "A pattern repeats across it, as with a ghost, wrap-around or stripes. Give a "
    "better scan.",
    "no_brain": "It shows no brain: its inside is even, as a phantom's is.",
    "size": "What it shows is {length:.0f} mm long, and the heads in training {least:.0f} to "
    "{most:.0f} mm. It is no such head, or its header has the wrong voxel size.",
    "blurred": "It is blurred within its slices: its edges are {mm:.1f} mm wide, and a sharp "
    "scan's under 2 mm. Give a sharper scan.",
    "uneven": "It changes {times:.1f} times as fast along one axis as along the others. Check the "
    "voxel size in its header, above all the distance between slices.",
    "misplaced": "Its header seems to name the wrong axes: the face points to its {front}, and "
    "the crown to its {top}. Check the orientation in a viewer, and correct the header.",
    "void": "A wide patch on one side of its brain has no signal, as near metal or in a cavity. "
    "Do not use the translation there.",
    "dark_band": "A band right across its head has {share:.0%} of the usual signal. Do not use the "
    "translation there.",
    "dented": "Its outline is not a head's: a part is missing, by signal loss or cropping, or a "
    "ghost adds one. Do not use the translation near that part.",
    "streaked": "The air along one axis holds {share:.0%} of the brain's signal, as with motion or "
    "a ghost. Give a better scan.",
    "smeared": "It is smeared along one axis, as when the head moved or the resolution is low that "
    "way. Give a better scan.",
    "crushed": "{share:.0%} of its head is black: its dark end was cut off, or signal was lost. "
    "Look at it, and convert it again from the original.",
    "shaded": "One part of its brain is {times:.1f} times as bright as another, which is more "
    "than the model copes with. Look for signal loss or a failed coil.",
    "other_contrast": "It looks like {likely}, not like a {contrast}: {sign}. Check that it is "
    "the right scan.",
    "weak_contrast": "Its grey and white matter differ by only {share:.0%}, as in a baby or with a "
    "flattened grey scale. The model needs an adult's contrast.",
    "washed_out": "Nothing in its head is darker than {share:.0%} of the brain: its grey scale "
    "was lifted. Give the scan as it was reconstructed.",
    "harsh_contrast": "Its grey and white matter differ by {share:.0%}, far more than in the "
    "model's training. Its grey scale may have been changed, or it is another kind of scan.",
}
KINDS = {code: Kind(code, "review", sentence) for code, sentence in SENTENCES.items()}
OF_ANY_ANATOMY = ("negated", "negative", "noisy", "clipped", "repeated")


def faults(scan: Measures, domain: str, seen: Mapping[str, float]) -> Iterator[Finding]:
    """Causes come before what follows from them. `seen` describes the model's training scans."""
    contrast = domain.lower()
    if scan.corners > 1.05:  # noise without a head gives about 1
        yield KINDS["negated"]()
    if scan.negative > 0.03:
        yield KINDS["negative"](share=scan.negative)
    if scan.noise > 0.17:
        yield KINDS["noisy"](share=scan.noise)
    if scan.corners > 0.4:
        yield KINDS["no_air"](share=scan.corners)
    if scan.clipped > 0.1:  # a cut at the 99th percentile of a whole volume stays below
        yield KINDS["clipped"](share=scan.clipped)
    if scan.structure < 0.012 and scan.edges_mm[0] < 2:
        yield KINDS["no_brain"]()
    if scan.repeat > 0.24:
        yield KINDS["repeated"]()
    least, most = seen["least_length_mm"], seen["length_mm"]
    if not LENGTH_MARGINS[0] * least <= scan.length_mm <= LENGTH_MARGINS[1] * most:
        yield KINDS["size"](length=scan.length_mm, least=least, most=most)
    sharper_mm, softer_mm = scan.edges_mm
    if sharper_mm > WIDEST_EDGES_MM.get(contrast, WIDEST_EDGES_MM["t1"]):
        yield KINDS["blurred"](mm=sharper_mm)
    if scan.unevenness > 1.5:
        is_smeared = softer_mm > 1.5 * sharper_mm or scan.smear > MOST_SMEAR
        yield KINDS["smeared"]() if is_smeared else KINDS["uneven"](times=scan.unevenness)
    if scan.darkest_line < 0.45:
        yield KINDS["dark_band"](share=scan.darkest_line)
    pose, chance = scan.pose
    is_dented = scan.dented > 0.065
    if chance > (0.85 if is_dented else 0.6):  # a lost part changes the pose that it seems to have
        front, top = (SIDES[axis][sign > 0] for axis, sign in POSES[pose])
        yield KINDS["misplaced"](front=front, top=top)
    if scan.void > 0.005:
        yield KINDS["void"]()
    if scan.crushed > 0.035:
        yield KINDS["crushed"](share=scan.crushed)
    if is_dented:
        yield KINDS["dented"]()
    if scan.streaks > 0.05:  # one in 54 of the corpus's T2s lies above
        yield KINDS["streaked"](share=scan.streaks)
    if scan.smear > MOST_SMEAR:
        yield KINDS["smeared"]()
    if scan.shading > 2:
        yield KINDS["shaded"](times=scan.shading)
    if contrast in CONTRASTS:
        yield from _of_contrast(scan, contrast)


def _of_contrast(scan: Measures, contrast: str) -> Iterator[Finding]:
    if other := _other_contrast(scan, contrast):
        named = KINDS["other_contrast"](contrast=contrast.upper(), likely=other[0], sign=other[1])
        yield KINDS["noisy"](share=scan.noise) if scan.noise > 0.11 else named
    if scan.spread < LEAST_SPREAD[contrast] * (GROWN_SHARE if scan.length_mm > GROWN_MM else 1):
        yield KINDS["weak_contrast"](share=scan.spread)
    if scan.spread < LOW_SPREAD[contrast] and scan.darkest > LIFTED_BLACK[contrast]:
        yield KINDS["washed_out"](share=scan.darkest)
    if scan.spread > MOST_SPREAD[contrast]:
        yield KINDS["harsh_contrast"](share=scan.spread)
    # A tumour darkens a T1 and brightens the others, so only the opposite is surely shading.
    darker, brighter = scan.patchiness(WHITE_MATTER[contrast])
    if (brighter > 1.42) if contrast == "t1" else (darker > 1.36):
        yield KINDS["shaded"](times=darker * brighter)


def _other_contrast(scan: Measures, contrast: str) -> tuple[str, str] | None:
    """What it looks like instead, and by which sign."""
    if contrast == "t2":
        is_dark = max(scan.bright_fluid) < BRIGHT_FLUID[0] and scan.bright_tail < BRIGHT_TAIL
        return ("a T1 or a FLAIR", "its fluid is not bright") if is_dark else None
    if min(scan.bright_fluid) > BRIGHT_FLUID[1]:
        return "a T2", "its fluid is bright"
    if not scan.bright_cortex:
        return None
    if contrast == "t1" and min(scan.bright_cortex) > BRIGHT_CORTEX[1]:
        return "a FLAIR or a newborn's scan", "its grey matter is brighter than its white matter"
    has_dark_lines = max(scan.bright_fluid) < DARK_LINES
    if contrast == "flair" and max(scan.bright_cortex) < BRIGHT_CORTEX[0] and has_dark_lines:
        return "a T1", "its grey matter is darker than its white matter"
    return None
