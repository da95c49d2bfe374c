"""The kinds of image that are told apart, and what BIDS, scanners and people call them.

Patterns match whole words of a text in lower case, whose punctuation has become single spaces.
"""

import re
from functools import lru_cache

T1, T2, PD, FLAIR, T2_STAR = "T1", "T2", "PD", "FLAIR", "T2*"
STIR, DIFFUSION, FUNCTIONAL, PERFUSION = "STIR", "diffusion", "functional", "perfusion"
ANGIOGRAPHY, FIELD_MAP, MAP, LABELS = "angiography", "a field map", "a parameter map", "a mask"
ECHO_PLANAR, LOCALIZER, MULTI_ECHO = "echo-planar", "a localizer", "a multi-echo gradient echo"
INVERSION, FAT, SUBTRACTION = "another inversion recovery", "a Dixon fat image", "a subtraction"
MP2RAGE_PART, MAP_PART = "one inversion of an MP2RAGE", "an input to a parameter map"
OTHER = "another kind of image"

T1C = "t1c"  # a T1 after contrast agent
CONTRAST_OF_KIND = {T1: "t1", T2: "t2", PD: "pd", FLAIR: "flair", T2_STAR: "t2star", "CT": "ct"}
KIND_OF_CONTRAST = {contrast: kind for kind, contrast in CONTRAST_OF_KIND.items()} | {T1C: T1}
SPELLINGS = {
    **{"t1w": "t1", "t1n": "t1", "t2w": "t2", "t2f": "flair", "pdw": "pd", "t2starw": "t2star"},
    **dict.fromkeys(("t1ce", "t1gd", "ct1"), T1C),
}
BIDS_SUFFIXES = {  # all that BIDS 1.11 has for MRI, and the usual ones of derivatives
    T1: "T1w inplaneT1 UNIT1",
    T2: "T2w inplaneT2",
    PD: "PDw PD",
    FLAIR: "FLAIR",
    T2_STAR: "T2starw T2star swi minIP",
    MP2RAGE_PART: "MP2RAGE",
    MULTI_ECHO: "MEGRE",
    MAP_PART: "MESE VFA IRT1 MPM MTS MTR FLASH",
    "a pair of PD and T2": "PDT2",
    DIFFUSION: "dwi ADC FA colFA expADC trace",
    FUNCTIONAL: "bold boldref sbref cbv phase noRF",
    PERFUSION: "asl m0scan",
    ANGIOGRAPHY: "angio",
    FIELD_MAP: "fieldmap phasediff phase1 phase2 magnitude magnitude1 magnitude2 epi "
    "TB1map TB1TFL TB1AFI TB1DAM TB1EPI TB1RFM TB1SRGE RB1COR RB1map",
    MAP: "T1map T2map T2starmap R1map R2map R2starmap PDmap MTRmap MTsat Chimap M0map S0map "
    "T1rho MTVmap MWFmap",
    LABELS: "mask dseg probseg defacemask",
    "PET": "pet",
    "CT": "ct",
}
KIND_OF_SUFFIX = {
    suffix.lower(): kind for kind, listed in BIDS_SUFFIXES.items() for suffix in listed.split()
}
CONTRAST_AS_STATED = {  # enhanced DICOM's AcquisitionContrast
    **{"T1": T1, "T2": T2, "PROTON_DENSITY": PD, "FLUID_ATTENUATED": FLAIR},
    **{"T2_STAR": T2_STAR, "STIR": STIR},
}

# Of ImageType. No T1 or T2: Siemens writes no such term, and Philips means a relaxation map.
# No PROJECTION IMAGE: Philips calls any reformat so.
IMAGE_TYPES = {
    DIFFUSION: r"diffusion|e?adc|tracew|fa",
    PERFUSION: r"perfusion|asl",
    ANGIOGRAPHY: r"tof|angio|flow encoded|mip|pca",
    FIELD_MAP: r"field ?map(hz)?|b[01]( map)?",
    MAP: r"map|div",
    FUNCTIONAL: r"fmri",
    T2_STAR: r"swi|mnip",
    SUBTRACTION: r"sub|subtract\w*",
    FAT: r"fat(?! sat)|f f|fat ?frac\w*",
    ECHO_PLANAR: r"mosaic?",
    T1: r"uni",
}
# Of Siemens', GE's and Philips' names for a pulse sequence, from their start.
SEQUENCE_NAMES = {
    ECHO_PLANAR: r"ep( b|fid|se|ir|2d|3d|i)|re b\d|(fe|se|dwi)epi|dwise",
    FIELD_MAP: r"fm2d|b0map",
    ANGIOGRAPHY: r"fl tof|fl3d1r?\d* ?t\d|(fl )?pc[23]d",
    T2_STAR: r"swi3d|me[23]d",
}
# Words that outweigh all others. The first that matches counts.
DECISIVE_WORDS = {
    LOCALIZER: r"locali[sz]er|(aahead ?|aa)?scout|survey|(3|three|tri) ?pl(ane)? ?loc|calibration"
    r"|setter",
    MAP: r"[tr][12] ?(star ?|\* ?)?map(ping|s)?|t1 images|t1 ?rho",
    FIELD_MAP: r"\w*field ?map\w*|b[01] ?map(ping)?|fmap|topup|pepolar|distortion ?map",
    MP2RAGE_PART: r"inv ?[12]",
    SUBTRACTION: r"subtr\w*|s?sub$|sub s\d+ s\d+",
    FAT: r"^fat(?! ?(sat|sup|nav))|(\w*dixon|ideal|flex) (.* )?(f|fat)$|fat (only|fraction)",
    INVERSION: r"dir(?= (sag|tra|cor|ax))|psir|fgatir|wmn\w*",
    T2_STAR: r"t2w? ?(\*|star)w?|swip?|minip|swan|hemo|t2w? ?(ffe|gre|fl2d)|qsm|megre",
}
# Anatomical scans are often named after the study that they serve: MPRAGE_fMRI.
PURPOSE_WORDS = {
    DIFFUSION: r"(dwi|dti)\w*|(col|exp)(fa|adc)|dmri|diff(usion)?|adc|tracew?|[sd]?b ?[1-9]\d{2,3}",
    FUNCTIONAL: r"bold(ref)?|(rs|t|r)?fmri|sbref",
    PERFUSION: r"p?c?asl|perf(usion)?|dsc|dce",
    ANGIOGRAPHY: r"tof|(ce)?mra|mrv|angio\w*|venogra\w*|twist|tricks|pca|mip",
    ECHO_PLANAR: r"(se|ge|gre)?epi|ep2d",
}
ANATOMICAL_SEQUENCE_WORDS = r"\w*mp ?2?rage\w*|mpr|bravo|\w*flair\w*|[tf]se|space|spc|cube"
WEIGHTING_WORDS = {
    FLAIR: r"\w*flair\w*|dark ?fluid|da fl|t2f",
    STIR: r"\w*stir",
    T1: r"[sev]?t1w?i?(ce|c|n|gd|post|pre|se|tse|fse|tfe|rms|flair)?|\w*mp ?2?rage\w*|mpr ?age"
    r"|bravo|(ir)?f?spgr|ce?t1",
    T2: r"[sev]?t2w?i?(se|tse|fse)?",
    PD: r"pdw?|proton",
}
# The last word of a file's name. The second half is FreeSurfer's.
FILE_ENDINGS = {
    LABELS: r"(?<!no )(mask|seg|segmentation|labels?)$|\w*aseg|aparc|wmparc|^(wm|filled)$|ribbon$",
    "CT": r"ct$",
}
# In a file's name, T2 may be the second visit, and PD a diagnosis.
AMBIGUOUS_IN_FILE_NAMES = (
    r"(visit|time|time ?point|tp|ses|session|wave|follow ?up) t[12]|pd|calibration|survey"
)
AGENT_WORDS = (
    r"post(?! ?(op|surg|fossa))|post(gad|gd|con)\w*|gad(o\w*)?|gd|km|ce|\+ c|c \+|\+ gd"
    r"|t1w?(ce|c|gd|post)|ce?t1|(with|w) contrast"
)
NO_AGENT_WORDS = (
    r"pre|pre(gad|gd|con)\w*|t1w?pre|(no|non|wo|without|ohne) (gad\w*|gd|km|ce|contrast)"
)
FAT_SATURATION_WORDS = r"fs|fat ?(sat|sup)\w*|spir|spair|water"
# Philips puts a V before a reformat's name. To Siemens, t1_mpr_sag is an original MPRAGE.
REFORMAT_WORDS = (
    r"^v(t[12]|flair|pd|[23]d|wip)\w*|reform\w*|rfmt|mpr range\w*|^mpr (?!age)\w+"
    r"|(rage|sag|space|spc|flair|cube|bravo) (.* )?mpr"
)
REFORMAT_TYPES = r"mpr|reformatted|projection image"
SYNTHETIC_WORDS = r"(synthetic|synthsr|\w*translation)$|^synthetic .* research only"
OTHER_PART_WORDS = r"[ctl]?spine|cervical|thoracic|lumbar|[hbl]ws"


def usual_spelling(contrast: str) -> str:
    """
    >>> usual_spelling("T1ce"), usual_spelling("Low")
    ('t1c', 'low')
    """
    return SPELLINGS.get(contrast.lower(), contrast.lower())


@lru_cache(maxsize=1024)
def words_of(text: str) -> str:
    """
    >>> words_of("Ax_T2*GRE+C")
    'ax t2* gre + c'
    """
    return " ".join(re.findall(r"[a-z0-9]+\*?|[*+]", text.lower()))


@lru_cache(maxsize=4096)  # a cohort repeats its protocols
def mentions(pattern: str, text: str) -> bool:
    return re.search(rf"(?<!\w)([23]d)?({pattern})([23]d)?(?![\w*])", words_of(text)) is not None


def first_mentioned(pattern_of_contrast: dict[str, str], text: str) -> str | None:
    return next((name for name, own in pattern_of_contrast.items() if mentions(own, text)), None)
