"""Which contrast a scan has, going by what it says about itself, and whether a model wants it."""

import re
from dataclasses import dataclass

from ugac_med.io import bids
from ugac_med.io import contrast_terms as terms
from ugac_med.io.contrast_terms import (
    CONTRAST_OF_DOMAIN,
    FLAIR,
    PD,
    STIR,
    T1,
    T2,
    T2_STAR,
    first_mentioned,
    mentions,
)
from ugac_med.io.scan import Acquisition, Scan, Unusable
from ugac_med.remarks import UNCHECKED, is_unchecked

AFTER_AGENT = "Its header or name records a contrast agent, so it is no plain {}."
DAMAGED_SIDECAR = "Its JSON file is unreadable or no valid JSON, so its contrast may be another."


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
    acquisition, wanted = scan.acquisition, CONTRAST_OF_DOMAIN.get(domain.lower())
    if modality_of(domain) == "CT" and acquisition.modality == "MR":
        return _skip("It is MR, not CT, going by its modality")
    if wanted is None:
        return Choice(True, warning=f"{UNCHECKED}its contrast, as no rule describes '{domain}'.")
    finding = identify(acquisition)
    if finding and finding.contrast != wanted:
        return _skip(f"It is {finding.contrast}, not {wanted}, going by {finding.evidence}")
    echoes = acquisition.echo_times_of_series
    if wanted == T2 and len(echoes) == 2 and acquisition.echo_time == min(echoes):
        return _skip(f"It is the short echo of a dual-echo series, whose long echo is the {T2}")
    return Choice(True, warning=_doubt(acquisition, wanted, is_identified=bool(finding)))


def modality_of(domain: str) -> str:
    """DICOM's name for the modality that a domain's scans come from."""
    return "CT" if domain.lower() == "ct" else "MR"


def shows_outline_best(domain: str) -> bool:
    """A T1 shows the scalp best. Outlined there, both directions are scored on the same voxels."""
    return domain.lower() == "t1"


def identify(acquisition: Acquisition) -> Finding | None:
    """The contrast by the strongest evidence there is. The evidence quotes no free text."""
    if acquisition.modality in ("CT", "PT", "NM", "US"):
        return Finding(acquisition.modality.replace("PT", "PET"), "its modality")
    if acquisition.component != "magnitude":
        return Finding(f"the {acquisition.component} image", "its image type")
    return (
        _first((_by_bids_suffix(acquisition), "its BIDS suffix"))
        or _by_header(acquisition)
        or _by_file_name(acquisition)
    )


def concern(choice: Choice) -> str | None:
    """What speaks against a scan that is used. That nothing could be checked does not."""
    warning = choice.reason or choice.warning
    return warning if warning and not is_unchecked(warning) else None


def _skip(why: str) -> Choice:
    return Choice(False, reason=f"{why}.")


def _doubt(acquisition: Acquisition, wanted: str, *, is_identified: bool) -> str | None:
    # Datasets do hold FLAIRs named T2w. Their curator has the last word, but not in silence.
    other = _by_header(acquisition) or _by_file_name(acquisition)
    if other and other.contrast != wanted:
        return f"It is named {wanted}, but is {other.contrast}, going by {other.evidence}."
    texts = (_description(acquisition), _free_name(acquisition))
    if acquisition.contrast_agent or any(map(_names_an_agent, texts)):
        return AFTER_AGENT.format(wanted)
    if acquisition.has_damaged_sidecar:
        return DAMAGED_SIDECAR
    if is_identified:
        return None
    if (hint := _by_weighting_words(acquisition.file_name)) not in (None, wanted):
        return f"Its file name suggests {hint}, and no header says whether it is {wanted}."
    return f"{UNCHECKED}its contrast, as no header or BIDS name says whether it is {wanted}."


def _names_an_agent(text: str) -> bool:
    return mentions(terms.AGENT_WORDS, text) and not mentions(terms.NO_AGENT_WORDS, text)


def _first(*sources: tuple[str | None, str]) -> Finding | None:
    return next((Finding(contrast, evidence) for contrast, evidence in sources if contrast), None)


def _by_bids_suffix(acquisition: Acquisition) -> str | None:
    name = acquisition.file_name
    suffix = re.split(r"[_.]", name)[-1].lower()
    contrast = terms.CONTRAST_OF_SUFFIX.get(suffix)
    if not name.startswith("sub-"):  # elsewhere most of them are ordinary words
        is_plain = contrast in (T1, T2, PD, FLAIR, T2_STAR, terms.DIFFUSION, terms.FUNCTIONAL)
        return contrast if is_plain and suffix not in ("pd", "fa", "phase", "trace") else None
    if contrast == terms.MP2RAGE_PART and "_inv-" not in name:
        return None  # older datasets give the UNI image this suffix too
    if contrast or not acquisition.in_bids_folder:
        return contrast
    return _by_weighting_words(suffix) or terms.OTHER


def _by_header(acquisition: Acquisition) -> Finding | None:
    description, timing = _description(acquisition), _by_timing(acquisition)
    weighting = _by_weighting_words(description)
    image_type = " ".join((*acquisition.image_type, acquisition.stated_contrast))
    is_prepared_t1 = timing == T1 and bool(acquisition.inversion_time)
    # Without its inversion time, an inversion recovery has the timing of a T2 or a PD.
    names_inversion = any(mentions(terms.WEIGHTING_WORDS[c], description) for c in (FLAIR, STIR))
    lacks_inversion_time = names_inversion and not acquisition.inversion_time
    return _first(
        (terms.DIFFUSION if acquisition.b_value else None, "its b-value"),
        (first_mentioned(terms.IMAGE_TYPES, image_type), "its image type"),
        (first_mentioned(terms.DECISIVE_WORDS, description), "its description"),
        (None if is_prepared_t1 else _by_purpose_words(description), "its description"),
        (_by_sequence(acquisition, weighting), "its sequence"),
        (weighting if lacks_inversion_time else None, "its description"),
        (timing, _describe_timing(acquisition)),
        (terms.CONTRAST_AS_STATED.get(acquisition.stated_contrast), "its header"),
        (weighting, "its description"),
        (T1 if _is_siemens_mprage(acquisition) else None, "its sequence"),
        (_by_words(acquisition.protocol), "its protocol's name"),
    )


def _by_file_name(acquisition: Acquisition) -> Finding | None:
    name = _free_name(acquisition)
    clear = re.sub(rf"(?<!\w)({terms.AMBIGUOUS_IN_FILE_NAMES})(?!\w)", "", terms.words_of(name))
    ending = first_mentioned(terms.FILE_ENDINGS, name)
    decisive = first_mentioned(terms.DECISIVE_WORDS, clear)
    # Files are named after studies too, and have no timing to tell: dti_study_01.
    purpose = _by_purpose_words(clear.rpartition(" ")[2])
    return _first((ending or decisive or _by_weighting_words(clear) or purpose, "its file name"))


def _free_name(acquisition: Acquisition) -> str:
    """Of a BIDS name, only what describes the image: its subject may be called T2."""
    if not (parsed := bids.split_name(acquisition.file_name)):
        return acquisition.file_name
    entities, suffix = parsed
    parts = [entities.get("acq", ""), entities.get("rec", "")]
    parts += [f"inv{entities['inv']}"] if "inv" in entities else []
    return " ".join(parts if suffix.lower() in terms.CONTRAST_OF_SUFFIX else [*parts, suffix])


def _description(acquisition: Acquisition) -> str:
    """GE's protocol is the whole exam's, so it counts only where it is a series' own name."""
    own, protocol = acquisition.description, acquisition.protocol
    return f"{protocol} {own}" if _by_weighting_words(protocol) and not _by_words(own) else own


def _by_sequence(acquisition: Acquisition, weighting: str | None) -> str | None:
    name, sequence = terms.words_of(acquisition.sequence_name.lstrip("*")), acquisition.sequence
    for contrast, start in terms.SEQUENCE_NAMES.items():
        if re.match(start, name):
            return contrast
    # GE also marks some fast spin echoes EP, which then go by their description.
    if "EP" in sequence and not ("SE" in sequence and "GR" not in sequence and weighting):
        return terms.ECHO_PLANAR
    is_multi_echo = (
        acquisition.is_one_of_several_echoes or len(acquisition.echo_times_of_series) > 1
    )
    is_prepared = acquisition.inversion_time or "IR" in sequence or name.startswith("tfl")
    if is_multi_echo and _is_gradient_echo(acquisition) and not is_prepared and weighting != T1:
        return T2_STAR if (acquisition.echo_time or 0) >= 15 else terms.MULTI_ECHO
    return None


def _is_siemens_mprage(acquisition: Acquisition) -> bool:
    """Without its inversion, the same sequence gives a PD."""
    return bool(re.match(r"[*_]?tfl3d", acquisition.sequence_name)) and acquisition.sequence != {
        "GR"
    }


def _is_gradient_echo(acquisition: Acquisition) -> bool:
    return "GR" in acquisition.sequence and "SE" not in acquisition.sequence


def _by_timing(acquisition: Acquisition) -> str | None:
    """Only the clear cases: between them, the description decides."""
    echo, repetition = acquisition.echo_time, acquisition.repetition_time
    if not echo or not repetition:
        return None
    flips_little = not acquisition.sequence and (acquisition.flip_angle or 90) < 45
    if _is_gradient_echo(acquisition) or flips_little:
        return _by_gradient_echo_timing(acquisition, echo, repetition)
    if inversion := acquisition.inversion_time:
        if echo >= 60 and inversion >= 1200:
            return FLAIR
        if inversion >= 300:
            return T1 if echo <= 30 and inversion <= 1500 else None
        if repetition >= 1500:
            return STIR if "IR" in acquisition.sequence else None
    elif "IR" in acquisition.sequence or re.match(r"[*_]?(spcir|tir)", acquisition.sequence_name):
        return None if echo < 40 else FLAIR if echo >= 75 and repetition >= 4500 else STIR
    if echo >= 60:
        # With no sequence stated, so long a repetition is as likely a FLAIR's.
        is_unclear = repetition >= 4800 and not acquisition.sequence
        return T2 if repetition >= 1000 and not is_unclear else None
    if echo <= 30 and 200 <= repetition <= 900 and (echo >= 8 or "SE" in acquisition.sequence):
        return T1
    # A long repetition with a very short echo is MPRAGE with its inversion time left out.
    if repetition >= 1800 and echo <= 40 and (echo >= 8 or "SE" in acquisition.sequence):
        return PD
    return None


def _by_gradient_echo_timing(
    acquisition: Acquisition, echo: float, repetition: float
) -> str | None:
    inversion, flip = acquisition.inversion_time or 0, acquisition.flip_angle
    if inversion >= 300:
        if mentions(r"uni\w*", acquisition.description):
            return T1
        if inversion > 1600 or (repetition >= 4000 and inversion < 1000):
            return terms.MP2RAGE_PART
        return terms.INVERSION if repetition >= 2500 and inversion < 600 else T1
    if echo >= 12:
        return T2_STAR
    if "IR" in acquisition.sequence:
        return T1
    # Balanced sequences (CISS, FIESTA) flip further and look like T2. Among the slower ones, a
    # spoiled T1, an angiogram and a field map have the same timing.
    return T1 if repetition <= 15 and flip and 5 < flip <= 25 else None


def _describe_timing(acquisition: Acquisition) -> str:
    times = {
        "TE": acquisition.echo_time,
        "TR": acquisition.repetition_time,
        "TI": acquisition.inversion_time,
    }
    return ", ".join(f"{name} {time:g} ms" for name, time in times.items() if time)


def _by_words(text: str) -> str | None:
    decisive = first_mentioned(terms.DECISIVE_WORDS, text)
    return decisive or _by_purpose_words(text) or _by_weighting_words(text)


def _by_purpose_words(text: str) -> str | None:
    if mentions(terms.ANATOMICAL_SEQUENCE_WORDS, text) and _by_weighting_words(text):
        return None
    return first_mentioned(terms.PURPOSE_WORDS, text)


def _by_weighting_words(text: str) -> str | None:
    named = {name for name, words in terms.WEIGHTING_WORDS.items() if mentions(words, text)}
    if FLAIR in named:
        return T1 if T1 in named else FLAIR  # "T1 FLAIR" is weighted like any T1
    if STIR in named:
        return STIR
    return named.pop() if len(named) == 1 else None
