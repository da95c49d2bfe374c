"""How often the contrast rules err on the sidecars of public BIDS datasets.

The rules see each sidecar without its file's name, as they would see a scanner's export. The truth
is what the publishers named the file. The datasets in `TUNING` were looked at to write the rules;
any other is held out. The manual's figures hold out ds001907, ds002080, ds002168, ds003011,
ds003642, ds003684, ds004332, ds005216, ds005687, ds006239, ds007816 and ds008020.

    python -m benchmarks.contrast FOLDER_OF_DATASETS
"""

import argparse
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from ugac_med.exams.index import label
from ugac_med.io.bids import read_acquisition, split_name
from ugac_med.io.json_file import read_json
from ugac_med.io.scan import Acquisition, Unusable

DOMAIN_OF_SUFFIX = {"t1w": "t1", "unit1": "t1", "t2w": "t2", "flair": "flair"}
DOMAIN_OF_SUFFIX |= {"inplanet1": "t1", "inplanet2": "t2"}
DOMAINS = ("t1", "t2", "flair")
TUNING = """
30 221 1226 2242 2702 3216 3563 3592 3653 3799 3949 4146 4169 4199 4513 4560 4605 4611 4712 4717
4796 4848 4856 4884 4889 4958 5047 5165 5449 5551 5883 6391 6693 6945 7045 7329
""".split()  # noqa: SIM905
PER_SUFFIX = 5  # of one dataset, so that no large study decides the figure


def protocols(dataset: Path) -> list[tuple[Path, str, Acquisition]]:
    """One sidecar of each protocol, with the domain that it is plain input for, or ''."""
    by_suffix = defaultdict(dict)
    for path in sorted(dataset.glob("sub-*/**/*.json")):
        entities, suffix = split_name(path.stem) or ({}, "")
        fields = read_json(path)
        if not suffix or not {"EchoTime", "SeriesDescription"} & fields.keys():
            continue
        is_plain = entities.get("part", "mag") == "mag" and not {"ce", "inv"} & entities.keys()
        truth = DOMAIN_OF_SUFFIX.get(suffix.lower(), "") if is_plain else ""
        protocol = repr([fields.get(key) for key in ("SeriesDescription", "ImageType")])
        by_suffix[suffix, truth].setdefault(protocol, path)
    return [
        (path, truth, _without_its_name(path))
        for (_, truth), paths in by_suffix.items()
        for path in list(paths.values())[:PER_SUFFIX]
    ]


def _without_its_name(path: Path) -> Acquisition:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(path, Path(folder, "scan.json"))
        return read_acquisition(Path(folder), "scan")


def outcome(acquisition: Acquisition, truth: str) -> str:
    [entry] = label(Path(), [Unusable(Path("scan.nii"), "skipped", "", "", acquisition)], DOMAINS)
    choices = {domain: entry.choice_as(domain) for domain in DOMAINS}
    if any(not c.refusal and not c.findings for domain, c in choices.items() if domain != truth):
        return "wrongly used in silence"
    if truth and choices[truth].refusal:
        return "wrongly skipped"
    if any(not c.refusal for domain, c in choices.items() if domain != truth):
        return "undecided, with a warning"
    return "right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds clones of OpenNeuro's datasets, ds…")
    parser.add_argument("--show", action="store_true", help="list the errors")
    arguments = parser.parse_args()
    for half in ("tuning", "held out"):
        counts, datasets = Counter(), set()
        for dataset in sorted(arguments.folder.glob("ds*")):
            if (dataset.name.lstrip("ds0") in TUNING) != (half == "tuning"):
                continue
            for path, truth, acquisition in protocols(dataset):
                counts[result := outcome(acquisition, truth)] += 1
                counts["are T1, T2 or FLAIR"] += bool(truth)
                datasets.add(dataset.name)
                if arguments.show and result != "right":
                    print(f"{result}: {dataset.name} {path.name} {acquisition.description}")
        total = counts.total() - counts["are T1, T2 or FLAIR"]
        print(
            f"{half}: {total} protocols of {len(datasets)} datasets: {' '.join(sorted(datasets))}"
        )
        for result, count in sorted(counts.items()):
            print(f"  {count:4} {count / total:6.1%} {result}")


if __name__ == "__main__":
    main()
