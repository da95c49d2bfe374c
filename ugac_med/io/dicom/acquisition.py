"""What classic and enhanced headers, in each vendor's way, say about how a frame was made."""

from functools import lru_cache

from pydicom import Dataset

from ugac_med.io.dicom.values import PrivateNumber, Values, number, text, texts
from ugac_med.io.scan import AGENT_FIELDS, AGENT_GIVEN_FIELD, Acquisition, Origin, records_an_agent

PATIENT_KEYWORDS = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex")
SERIES_KEYWORDS = ("StudyInstanceUID", "StudyDate", "SeriesInstanceUID")
ACQUISITION_KEYWORDS = (
    *PATIENT_KEYWORDS,
    *SERIES_KEYWORDS,
    *("SeriesDescription", "ProtocolName", "ImageType", "FrameType", "ComplexImageComponent"),
    *("EchoTime", "EffectiveEchoTime", "RepetitionTime", "InversionTime", "InversionTimes"),
    *("FlipAngle", "DiffusionBValue", "AcquisitionContrast"),
    *(*AGENT_FIELDS, AGENT_GIVEN_FIELD, "ContrastBolusAgentSequence", "ScanOptions"),
    *("ScanningSequence", "EchoPulseSequence", "EchoPlanarPulseSequence", "InversionRecovery"),
    *("SequenceName", "PulseSequenceName"),
)
# GE tells magnitude from phase in a private tag alone.
GE_IMAGE_TYPE = PrivateNumber(0x00430010, "GEMS_PARM_01", 0x0043102F)
GE_COMPONENTS = {1: "phase", 2: "real", 3: "imaginary"}
COMPONENT_OF_TERM = {
    **dict.fromkeys(("M", "MAGNITUDE"), "magnitude"),
    **dict.fromkeys(("P", "PHASE", "PHASE MAP"), "phase"),
    **dict.fromkeys(("R", "REAL"), "real"),
    **dict.fromkeys(("I", "IMAGINARY"), "imaginary"),
}
SEQUENCE_OF_ECHO = {"SPIN": ("SE",), "GRADIENT": ("GR",), "BOTH": ("SE", "GR")}

_shared = lru_cache(maxsize=64)(Acquisition)  # one for all the slices of a series


def read_acquisition(values: Values, header: Dataset) -> Acquisition:
    """`values` are those of one frame, and `header` is that of its file."""
    terms = texts(values, "FrameType") or texts(values, "ImageType")
    image_type = tuple(term.upper() for term in terms)
    return _shared(
        modality=text(values, "Modality").upper(),
        echo_time=_positive(values, "EffectiveEchoTime", "EchoTime"),
        repetition_time=_positive(values, "RepetitionTime"),
        inversion_time=_positive(values, "InversionTimes", "InversionTime"),
        flip_angle=_positive(values, "FlipAngle"),
        b_value=_positive(values, "DiffusionBValue"),
        sequence=_sequence(values),
        sequence_name=text(values, "SequenceName") or text(values, "PulseSequenceName"),
        image_type=image_type,
        scan_options=texts(values, "ScanOptions"),
        component=_component(values, image_type, header),
        stated_contrast=text(values, "AcquisitionContrast"),
        contrast_agent=_has_agent(values),
        protocol=text(values, "ProtocolName"),
        description=text(values, "SeriesDescription") or text(values, "ProtocolName"),
        origin=Origin(
            tuple(text(values, keyword) for keyword in PATIENT_KEYWORDS),
            *(text(values, keyword) for keyword in SERIES_KEYWORDS),
        ),
    )


def _has_agent(values: Values) -> bool:
    """An enhanced file lists the exam's agents, and says in its frames' groups which were given."""
    given = [
        usage.get(AGENT_GIVEN_FIELD)
        for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
        for first in (values.get(groups) or ())[:1]
        for usage in first.get("ContrastBolusUsageSequence") or ()
    ]
    if given:
        return "YES" in given
    is_listed = values.get("ContrastBolusAgentSequence") and not text(values, AGENT_GIVEN_FIELD)
    return bool(is_listed) or records_an_agent(lambda field: text(values, field))


def _positive(values: Values, *keywords: str) -> float | None:
    """The first that is set. Scanners write 0 for a time that does not apply."""
    found = (number(values, keyword) for keyword in keywords)
    return next((value for value in found if value and value > 0), None)


def _sequence(values: Values) -> frozenset[str]:
    terms = {*texts(values, "ScanningSequence")}
    terms.update(SEQUENCE_OF_ECHO.get(text(values, "EchoPulseSequence"), ()))
    if text(values, "EchoPlanarPulseSequence") == "YES":
        terms.add("EP")
    if text(values, "InversionRecovery") == "YES":
        terms.add("IR")
    return frozenset(terms)


def _component(values: Values, image_type: tuple[str, ...], header: Dataset) -> str:
    for term in (text(values, "ComplexImageComponent"), *image_type[2:]):
        if term in COMPONENT_OF_TERM:
            return COMPONENT_OF_TERM[term]
    return GE_COMPONENTS.get(int(GE_IMAGE_TYPE.read(header) or 0), "magnitude")
