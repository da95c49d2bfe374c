"""One series into its scans: one for each echo and kind of image."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

from ugac_med.errors import ScanError
from ugac_med.findings import Kind
from ugac_med.io.checks import MIN_SLICES, NotAVolumeError
from ugac_med.io.dicom.copies import Series, grouped
from ugac_med.io.dicom.header import Frame, Instance
from ugac_med.io.dicom.scan import DicomScan
from ugac_med.io.dicom.stack import MAX_STEP_ERROR, Stack, planning_image, stack_frames
from ugac_med.io.scan import Acquisition, Scan, Unusable

SAME_ECHO_TIME = 0.02  # relative: scanners round it differently from slice to slice
MAX_DESCRIPTION = 64
COMPONENT_SUFFIXES = {"magnitude": "", "phase": "_ph", "real": "_real", "imaginary": "_imaginary"}
LOCALIZER_WORDS = re.compile("locali[sz]er|scout", re.IGNORECASE)
LOCALIZER = "It is a localizer: a few views, in one or more orientations, to plan other scans."
PLANNING = "It is one image across the others of its series, as in planning a reformat."
COPY = "It is a copy of another series, with the same UIDs and pixels, which is read once."
INVERTED = Kind(
    "monochrome1",
    "warning",
    "It is MONOCHROME1, which viewers show inverted. Its values were read as they are.",
)
FEWER_IMAGES = Kind(
    "fewer_images",
    "warning",
    "Its header counts {stated:g} images, but {found} were found: slices may be missing at an end.",
)
LATE_START = Kind(
    "late_start", "warning", "Its instance numbers start at {first:g}: slices may be missing."
)


def scans_of(series: Series, warnings: tuple[str, ...] = ()) -> Iterator[Scan | Unusable]:
    instances = series.instances
    images = [i for i in instances if not isinstance(i.problem, NotAVolumeError)]
    others = [i for i in instances if isinstance(i.problem, NotAVolumeError)]
    if series.copy_of:
        first = instances[0]
        yield Unusable(first.path, "skipped", COPY, _name(first), first.acquisition, series.copy_of)
        return
    for first, *_ in grouped(others, lambda instance: str(instance.problem)):
        yield Unusable(first.path, "skipped", str(first.problem), _name(first))
    if not images:
        return
    frames = [frame for instance in images for frame in instance.frames]
    if problem := _problem(images):
        # Which echo lost a slice is unknown, so no one echo's time may speak for the series.
        acquisition = frames[0].acquisition if frames else images[0].acquisition
        if len(_split(frames)) > 1:
            acquisition = replace(acquisition, echo_time=None, component="magnitude")
        if _is_localizer(acquisition):
            problem = NotAVolumeError(LOCALIZER)
        yield Unusable.because(problem, images[0].path, _name(images[0]), acquisition)
    else:
        yield from _stack_parts(frames, images[0], warnings + _warnings(images, len(frames)))


def _problem(images: list[Instance]) -> ScanError | None:
    if problem := next((instance.problem for instance in images if instance.problem), None):
        return problem
    stated = images[0].stated_files
    if stated and stated > len(images):
        return ScanError(
            f"Slices are missing: its frames were saved in {stated:g} files, of which "
            f"{len(images)} were found."
        )
    return None


def _stack_parts(
    frames: list[Frame], first: Instance, warnings: tuple[str, ...]
) -> Iterator[Scan | Unusable]:
    parts = _split(frames)
    echo_of = _echo_ranks(frames)
    echo_times = tuple(sorted({part[0].acquisition.echo_time or 0.0 for part in parts} - {0.0}))
    stacks_named: Counter[str] = Counter()
    for part in parts:
        if planning := planning_image(part):
            part.remove(planning)
            yield Unusable(planning.path, "skipped", PLANNING, f"{_name(first)}_planning")
    for part in parts:
        files = tuple(dict.fromkeys(frame.path for frame in part))
        acquisition = replace(part[0].acquisition, echo_times_of_series=echo_times)
        echo = echo_of[_echo(part[0])]
        name = _name(first) + (f"_e{echo}" if echo > 1 else "")
        name += COMPONENT_SUFFIXES[acquisition.component] if len(parts) > 1 else ""
        stacks_named[name] += len(part) >= MIN_SLICES
        if stacks_named[name] > 1:  # another image type, such as the water and fat of a Dixon
            name += f"_i{stacks_named[name]}"
        try:
            if _is_localizer(acquisition):
                raise NotAVolumeError(LOCALIZER)
            stack = stack_frames(part)
            _check_against_siblings(part, parts)
            _check_not_thinned(stack, frames)
        except ScanError as error:
            yield Unusable.because(error, files[0], name, acquisition)
        else:
            yield DicomScan(
                files=files,
                name=name,
                shape=stack.shape,
                spacing=stack.spacing,
                acquisition=acquisition,
                warnings=warnings + stack.warnings,
                stack=stack,
            )


def _split(frames: list[Frame]) -> list[list[Frame]]:
    echo_of = _echo_ranks(frames)

    def kind(frame: Frame) -> tuple[int, str, tuple[str, ...]]:
        return echo_of[_echo(frame)], frame.acquisition.component, frame.acquisition.image_type

    return sorted(grouped(frames, kind), key=lambda part: kind(part[0]))


def _echo(frame: Frame) -> tuple[float, float]:
    return frame.acquisition.echo_time or 0.0, frame.echo_number or 0.0


def _echo_ranks(frames: list[Frame]) -> dict[Hashable, int]:
    """1 for the shortest echo, 2 for the next, and so on."""
    ranks: dict[Hashable, int] = {}
    rank, last_time, last_number = 0, -1.0, -1.0
    for time, number in sorted(set(map(_echo, frames))):
        rank += number != last_number or time - last_time > SAME_ECHO_TIME * time
        ranks[time, number] = rank
        last_time, last_number = time, number
    return ranks


def _check_against_siblings(part: list[Frame], parts: list[list[Frame]]) -> None:
    """A lost first or last slice leaves no gap, but another echo still has it."""
    positions = {frame.position for frame in part}
    for sibling in parts:
        if len(sibling) > len(part) and positions < (theirs := {f.position for f in sibling}):
            raise ScanError(
                f"Slices are missing: it has {len(part)}, and another echo or image type of its "
                f"series has {len(theirs)}."
            )


def _check_not_thinned(stack: Stack, frames: list[Frame]) -> None:
    """Every other slice lost leaves an even spacing. It takes two witnesses: each alone may err."""
    stated = abs(stack.frames[0].stated_step or 0)
    numbers = {frame.instance_number for frame in frames if frame.instance_number is not None}
    if not stated or not numbers or max(numbers) - min(numbers) < len(numbers):
        return
    multiple = stack.spacing[2] / stated
    if multiple > 1.5 and abs(multiple - round(multiple)) <= MAX_STEP_ERROR:
        raise ScanError(
            f"Slices are missing: they lie {stack.spacing[2]:.3g} mm apart where the header says "
            f"{stated:.3g}, and the instance numbers have gaps."
        )


def _warnings(images: list[Instance], frame_count: int) -> tuple[str, ...]:
    warnings = [INVERTED()] if any(instance.is_inverted for instance in images) else []
    stated = images[0].stated_images
    if stated and stated > frame_count:
        warnings.append(FEWER_IMAGES(stated=stated, found=frame_count))
    lowest = min(instance.instance_number or 0 for instance in images)
    # A higher start is a count that goes on from another echo or series.
    if 1 < lowest <= len(images) == frame_count:
        warnings.append(LATE_START(first=lowest))
    return tuple(warnings)


def _is_localizer(acquisition: Acquisition) -> bool:
    return "LOCALIZER" in acquisition.image_type or bool(
        LOCALIZER_WORDS.search(acquisition.description)
    )


def _name(instance: Instance) -> str:
    """The series number and description, safe as a file name on any system."""
    number = "" if instance.series_number is None else str(int(instance.series_number))
    description = instance.acquisition.description[:MAX_DESCRIPTION].replace("*", "star")
    return re.sub(r"(?:[^\w.+-]|_)+", "_", f"{number} {description}").strip("_.-") or "series"
