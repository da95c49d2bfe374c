"""What kind of image a scan is, going by what its header and its own name say."""

import re
from typing import NamedTuple

from ugac_med.exams import terms
from ugac_med.exams.terms import FLAIR, PD, STIR, T1, T2, T2_STAR, first_mentioned, mentions
from ugac_med.io import bids
from ugac_med.io.scan import Acquisition

BIDS_SUFFIX = "its BIDS suffix"


class Evidence(NamedTuple):
    """A kind of image, and what says so. `source` quotes no free text."""

    kind: str
    source: str


def modality_of(domain: str) -> str:
    """DICOM's name for the modality that a domain's scans come from."""
    return "CT" if domain.lower() == "ct" else "MR"


def shows_outline_best(domain: str) -> bool:
    """A T1 shows the scalp best. Outlined there, both directions are scored on the same voxels."""
    return domain.lower() == "t1"


def stated_kind(acquisition: Acquisition) -> Evidence | None:
    """By the header or a BIDS suffix, which outweigh every other name."""
    if acquisition.modality in ("CT", "PT", "NM", "US"):
        return Evidence(acquisition.modality.replace("PT", "PET"), "its modality")
    if acquisition.component != "magnitude":
        return Evidence(f"the {acquisition.component} image", "its image type")
    found = _first((_by_bids_suffix(acquisition), BIDS_SUFFIX)) or _by_header(acquisition)
    echoes = acquisition.echo_times_of_series
    if found and found.kind == T2 and len(echoes) == 2 and acquisition.echo_time == min(echoes):
        return Evidence(PD, "being the short echo of two")
    return found


def second_opinion(acquisition: Acquisition) -> Evidence | None:
    """Without the BIDS suffix: datasets do hold FLAIRs named T2w."""
    return _by_header(acquisition) or named_kind(acquisition)


def hinted_kind(acquisition: Acquisition) -> str | None:
    """By any word of its file's name, even one that may mean a visit or a diagnosis."""
    return _by_weighting_words(acquisition.file_name)


def is_after_agent(acquisition: Acquisition) -> bool:
    return acquisition.contrast_agent or any(map(names_an_agent, _texts(acquisition)))


def names_an_agent(text: str) -> bool:
    return mentions(terms.AGENT_WORDS, text) and not mentions(terms.NO_AGENT_WORDS, text)


def is_fat_saturated(acquisition: Acquisition) -> bool:
    types = " ".join((*acquisition.image_type, *acquisition.scan_options))
    return any(mentions(terms.FAT_SATURATION_WORDS, t) for t in (*_texts(acquisition), types))


def is_reformat(acquisition: Acquisition) -> bool:
    by_type = mentions(terms.REFORMAT_TYPES, " ".join(acquisition.image_type))
    return by_type or is_called(terms.REFORMAT_WORDS, acquisition)


def is_called(words: str, acquisition: Acquisition) -> bool:
    return any(mentions(words, text) for text in _texts(acquisition))


def _texts(acquisition: Acquisition) -> tuple[str, str]:
    return _description(acquisition), _free_name(acquisition)


def _first(*sources: tuple[str | None, str]) -> Evidence | None:
    return next((Evidence(kind, source) for kind, source in sources if kind), None)


def _by_bids_suffix(acquisition: Acquisition) -> str | None:
    name = acquisition.file_name
    if not name.startswith("sub-"):  # elsewhere most of them are ordinary words
        return None
    suffix = re.split(r"[_.]", name)[-1].lower()
    kind = terms.KIND_OF_SUFFIX.get(suffix)
    if kind == terms.MP2RAGE_PART and "_inv-" not in name:
        return None  # older datasets give the UNI image this suffix too
    if kind or not acquisition.in_bids_folder:
        return kind
    return _by_weighting_words(suffix) or terms.OTHER


def _by_header(acquisition: Acquisition) -> Evidence | None:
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


def named_kind(acquisition: Acquisition) -> Evidence | None:
    """By the name of its file."""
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
    parts = [entities.get("acq", ""), entities.get("rec", ""), entities.get("desc", "")]
    parts += [f"inv{entities['inv']}"] if "inv" in entities else []
    return " ".join(parts if suffix.lower() in terms.KIND_OF_SUFFIX else [*parts, suffix])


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
