"""Which contrast a scan has, going by what it says about itself, and whether a model wants it."""

import re
from dataclasses import dataclass

from ugac_med.io.scan import Acquisition, Scan, Unusable
from ugac_med.remarks import UNCHECKED

T1, T2, PD, FLAIR, T2_STAR = "T1", "T2", "PD", "FLAIR", "T2*"
STIR, DIFFUSION, FUNCTIONAL, PERFUSION = "STIR", "diffusion", "functional", "perfusion"
ANGIOGRAPHY, FIELD_MAP, MAP, LABELS = "angiography", "a field map", "a parameter map", "a mask"
ECHO_PLANAR, LOCALIZER = "echo-planar", "a localizer"

CONTRAST_OF_DOMAIN = {
    **{"t1": T1, "t1w": T1, "t2": T2, "t2w": T2, "pd": PD, "pdw": PD},
    **{"flair": FLAIR, "t2star": T2_STAR, "t2starw": T2_STAR},
}
BIDS_SUFFIXES = {
    T1: "T1w inplaneT1 UNIT1",
    T2: "T2w inplaneT2",
    PD: "PDw",
    FLAIR: "FLAIR",
    T2_STAR: "T2starw swi",
    DIFFUSION: "dwi",
    FUNCTIONAL: "bold sbref cbv",
    PERFUSION: "asl m0scan",
    ANGIOGRAPHY: "angio",
    FIELD_MAP: "fieldmap phasediff phase1 phase2 magnitude1 magnitude2 epi TB1map TB1TFL TB1AFI",
    MAP: "T1map T2map T2starmap R1map R2map R2starmap PDmap MTRmap MTsat Chimap M0map S0map",
    LABELS: "mask dseg probseg defacemask",
    "PET": "pet",
}
CONTRAST_OF_SUFFIX = {
    suffix.lower(): contrast
    for contrast, listed in BIDS_SUFFIXES.items()
    for suffix in listed.split()
}
# Outside a BIDS name these are ordinary words, which may describe a usable scan ("t1_no_mask").
CONTRASTS_NAMED_ANYWHERE = {T1, T2, PD, FLAIR, T2_STAR, DIFFUSION, FUNCTIONAL}

# Terms of ImageType and AcquisitionContrast that rule out an anatomical image. Not T1 or T2:
# Siemens writes no such term, and Philips means a relaxation map by them.
CONTRAST_OF_TERM = {
    **dict.fromkeys(("DIFFUSION", "ADC", "TRACEW", "FA", "EADC"), DIFFUSION),
    **dict.fromkeys(("PERFUSION", "ASL"), PERFUSION),
    **dict.fromkeys(("TOF", "ANGIO", "FLOW_ENCODED", "MIP", "PROJECTION IMAGE"), ANGIOGRAPHY),
    **dict.fromkeys(("T1 MAP", "T2 MAP", "T1_MAP", "T2_MAP", "T2_STAR_MAP", "T2_STAR MAP"), MAP),
    **{"FMRI": FUNCTIONAL, "SWI": T2_STAR, "MNIP": T2_STAR, "FIELD_MAP": FIELD_MAP},
}
CONTRAST_AS_STATED = {
    **{"T1": T1, "T2": T2, "PROTON_DENSITY": PD, "FLUID_ATTENUATED": FLAIR},
    **{"T2_STAR": T2_STAR, "STIR": STIR},
}

# Words that say more than the timing can. The first that matches counts.
SPECIAL_WORDS = {
    LOCALIZER: r"locali[sz]er|(aahead ?|aa)?scout|survey|(3|three|tri) ?pl(ane)? ?loc|calibration",
    MAP: r"[tr][12] ?(star ?|\* ?)?map(ping|s)?",
    FIELD_MAP: r"field ?map(ping)?|b[01] ?map",
    DIFFUSION: r"dwi|dti|diff(usion)?|adc|tracew?",
    FUNCTIONAL: r"bold|(rs)?fmri",
    PERFUSION: r"p?c?asl|perf(usion)?|dsc",
    ANGIOGRAPHY: r"tof|mra|mrv|angio\w*",
    T2_STAR: r"t2w? ?(\*|star)w?|swi|swan|hemo|t2w? ?ffe",
}
WEIGHTING_WORDS = {
    FLAIR: r"(t2w?)?flair|dark ?fluid|da fl",
    STIR: r"stir",
    T1: r"[se]?t1w?i?(ce|c|gd|se|tse|fse|tfe|flair)?|(me)?mp ?2?rage|mpr ?age|bravo|(ir)?f?spgr",
    T2: r"[se]?t2w?i?(se|tse|fse)?",
    PD: r"pdw?|proton",
}


@dataclass(frozen=True)
class Choice:
    """Whether to use a scan; `reason` says why not, and `warning` what to keep in mind if so."""

    use: bool
    reason: str | None = None
    warning: str | None = None


@dataclass(frozen=True)
class Finding:
    contrast: str
    evidence: str


def choose(scan: Scan | Unusable, domain: str) -> Choice:
    """Use a scan unless it is clearly of another contrast than the model's source domain."""
    wanted = CONTRAST_OF_DOMAIN.get(domain.lower())
    if wanted is None:
        return Choice(True, warning=f"{UNCHECKED}its contrast, as no rule describes '{domain}'.")
    acquisition = scan.acquisition
    finding = identify(acquisition)
    if finding and finding.contrast != wanted:
        return _skip(f"It is {finding.contrast}, not {wanted}, going by {finding.evidence}")
    echoes = acquisition.echo_times_of_series
    if wanted == T2 and len(echoes) == 2 and acquisition.echo_time == min(echoes):
        return _skip(f"It is the short echo of a dual-echo series, whose long echo is the {T2}")
    if finding is None:
        return Choice(True, warning=_unchecked(acquisition, wanted))
    if acquisition.contrast_agent:
        return Choice(True, warning="Its header or name records a contrast agent.")
    return Choice(True)


def modality_of(domain: str) -> str:
    """DICOM's name for the modality that a domain's scans come from."""
    return "CT" if domain.lower() == "ct" else "MR"


def shows_outline_best(domain: str) -> bool:
    """A T1 shows the scalp best. Outlined there, both directions are scored on the same voxels."""
    return domain.lower() == "t1"


def identify(acquisition: Acquisition) -> Finding | None:
    """The contrast by the strongest evidence there is. The evidence quotes no free text."""
    if acquisition.component != "magnitude":
        return Finding(f"the {acquisition.component} image", "its image type")
    sources = (
        (_by_bids_suffix(acquisition.file_name), "its BIDS suffix"),
        (_by_image_type(acquisition), "its image type"),
        (_first_match(SPECIAL_WORDS, acquisition.description), "its description"),
        (_by_timing(acquisition), _describe_timing(acquisition)),
        (CONTRAST_AS_STATED.get(acquisition.stated_contrast), "its header"),
        (_by_weighting_words(acquisition.description), "its description"),
        (_by_sequence_name(acquisition.sequence_name), "its sequence"),
    )
    return next((Finding(contrast, evidence) for contrast, evidence in sources if contrast), None)


def _skip(why: str) -> Choice:
    return Choice(False, reason=f"{why}.")


def _unchecked(acquisition: Acquisition, wanted: str) -> str:
    # A free file name is no proof: T2 may be the second visit, and PD a diagnosis.
    hint = _by_weighting_words(acquisition.file_name)
    if hint not in (None, wanted):
        return f"Its file name suggests {hint}, and no header says whether it is {wanted}."
    return f"{UNCHECKED}its contrast, as no header or BIDS name says whether it is {wanted}."


def _by_bids_suffix(file_name: str) -> str | None:
    contrast = CONTRAST_OF_SUFFIX.get(re.split(r"[_.]", file_name)[-1].lower())
    return (
        contrast if file_name.startswith("sub-") or contrast in CONTRASTS_NAMED_ANYWHERE else None
    )


def _by_image_type(acquisition: Acquisition) -> str | None:
    if acquisition.b_value:
        return DIFFUSION
    terms = (*acquisition.image_type, acquisition.stated_contrast)
    return next((CONTRAST_OF_TERM[term] for term in terms if term in CONTRAST_OF_TERM), None)


def _by_timing(acquisition: Acquisition) -> str | None:
    """Only the clear cases: between them, the description decides."""
    echo, repetition = acquisition.echo_time, acquisition.repetition_time
    inversion = acquisition.inversion_time
    gradient_echo = "GR" in acquisition.sequence and "SE" not in acquisition.sequence
    if not echo or not repetition:
        return None
    # GE also marks some fast spin echoes EP, but those have long repetition and echo times.
    if "EP" in acquisition.sequence and ("GR" in acquisition.sequence or echo < 60):
        return ECHO_PLANAR
    if inversion and echo >= 60 and inversion >= 1200:
        return FLAIR
    if inversion and inversion < 300 and repetition >= 1500 and not gradient_echo:
        return STIR if "IR" in acquisition.sequence else None
    if inversion and inversion >= 300:
        return T1 if echo <= 30 and inversion <= 1500 else None
    if gradient_echo:
        return _by_gradient_echo_timing(echo, repetition, acquisition.flip_angle)
    if echo >= 60:
        return T2 if repetition >= 1000 else None
    if echo <= 30 and 200 <= repetition <= 900:
        return T1
    # A long repetition with a very short echo is MPRAGE with its inversion time left out.
    if repetition >= 1800 and echo <= 40 and (echo >= 8 or "SE" in acquisition.sequence):
        return None if "IR" in acquisition.sequence else PD
    return None


def _by_gradient_echo_timing(echo: float, repetition: float, flip: float | None) -> str | None:
    if echo >= 15:
        return T2_STAR
    # Balanced sequences (CISS, FIESTA) are as fast, but flip further and look like T2.
    if repetition <= 15 and (flip is None or flip > 25):
        return None
    return T1 if echo <= 8 else None


def _describe_timing(acquisition: Acquisition) -> str:
    times = {
        "TE": acquisition.echo_time,
        "TR": acquisition.repetition_time,
        "TI": acquisition.inversion_time,
    }
    return ", ".join(f"{name} {time:g} ms" for name, time in times.items() if time)


def _by_weighting_words(text: str) -> str | None:
    named = {contrast for contrast, words in WEIGHTING_WORDS.items() if _mentions(words, text)}
    if FLAIR in named:
        return T1 if T1 in named else FLAIR  # "T1 FLAIR" is weighted like any T1
    if STIR in named:
        return STIR
    return named.pop() if len(named) == 1 else None


def _by_sequence_name(name: str) -> str | None:
    """Siemens names the pulse sequence: tfl3d is MPRAGE, and ep is echo-planar."""
    if re.match(r"\*?tfl3d", name):
        return T1
    return ECHO_PLANAR if re.match(r"\*?ep(_b|fid|se)", name) else None


def _first_match(words_by_contrast: dict[str, str], text: str) -> str | None:
    return next((name for name, words in words_by_contrast.items() if _mentions(words, text)), None)


def _mentions(words: str, text: str) -> bool:
    spaced = re.sub(r"[^a-z0-9*]+", " ", text.lower())
    return re.search(rf"(?<![a-z0-9])([23]d)?({words})([23]d)?(?![a-z0-9*])", spaced) is not None
