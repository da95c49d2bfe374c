import re

import pytest

from tests.data.builders import REPOSITORY, cohort_of, names, save_scans
from ugac_med.data.sources import find_sources
from ugac_med.data.spec import read_spec

SPECS = REPOSITORY / "data_specs"


def ixi_name(number, contrast):
    site = ("Guys", "HH", "IOP")[number % 3]
    return f"IXI-{contrast}/IXI{number:03d}-{site}-{number + 826:04d}-{contrast}.nii.gz"


def people(pattern, found):
    return [re.search(pattern, name)[0] for name in found]


@pytest.fixture(scope="module")
def ixi(tmp_path_factory):
    """As in the release, a few people lack a contrast, and other contrasts lie beside them."""
    root = tmp_path_factory.mktemp("ixi")
    save_scans(root, *(ixi_name(number, "T1") for number in range(2, 31)))
    save_scans(root, *(ixi_name(number, "T2") for number in range(4, 32)))
    save_scans(root, ixi_name(2, "PD"))
    return root


@pytest.fixture(scope="module")
def bids(tmp_path_factory):
    root = tmp_path_factory.mktemp("bids")
    save_scans(
        root,
        *(f"sub-0{n}/anat/sub-0{n}_{suffix}.nii.gz" for n in (1, 2) for suffix in ("T1w", "T2w")),
        *(f"sub-03/ses-{n}/anat/sub-03_ses-{n}_T1w.nii" for n in (1, 2)),
        "sub-03/ses-1/anat/sub-03_ses-1_T2w.nii",
        "sub-04/anat/sub-04_ce-gad_T1w.nii.gz",
        "sub-04/anat/sub-04_part-phase_T1w.nii.gz",
        "sub-04/anat/sub-04_FLAIR.nii.gz",
        "derivatives/clean/sub-01/anat/sub-01_T1w.nii.gz",
    )
    (root / "dataset_description.json").write_text("{}")
    (root / "sub-01/anat/sub-01_T1w.json").write_text("{}")
    return root


def test_ixi_holds_six_pairs_out_and_trains_on_the_rest(ixi):
    spec = read_spec(SPECS / "ixi.yaml", ixi)
    validation = names(find_sources(spec).validation)
    held_out = people(r"IXI\d+", validation["t1"])
    assert held_out == people(r"IXI\d+", validation["t2"])
    cohort = cohort_of(spec)
    assert (len(cohort.validation), *map(len, cohort.unpaired.values())) == (6, 29 - 6, 28 - 6)
    trained = people(r"IXI\d+", [head.name for heads in cohort.unpaired.values() for head in heads])
    assert set(trained).isdisjoint(held_out)


def test_ixi_trains_without_validation_on_very_few_people(tmp_path, caplog):
    save_scans(tmp_path, ixi_name(2, "T1"), ixi_name(2, "T2"))
    cohort = cohort_of(read_spec(SPECS / "ixi.yaml", tmp_path))
    assert (len(cohort.validation), *map(len, cohort.unpaired.values())) == (0, 1, 1)
    assert "Nobody is held out" in caplog.text


def test_bids_takes_raw_magnitude_scans_of_all_sessions(bids):
    sources = find_sources(read_spec(SPECS / "bids.yaml", bids))
    assert sources.problems == []
    assert names(sources.validation) == {
        "t1": ["sub-02/anat/sub-02_T1w.nii.gz"],
        "t2": ["sub-02/anat/sub-02_T2w.nii.gz"],
    }
    assert names(sources.training) == {
        "t1": [
            "sub-01/anat/sub-01_T1w.nii.gz",
            "sub-03/ses-1/anat/sub-03_ses-1_T1w.nii",
            "sub-03/ses-2/anat/sub-03_ses-2_T1w.nii",
            "sub-04/anat/sub-04_ce-gad_T1w.nii.gz",
        ],
        "t2": ["sub-01/anat/sub-01_T2w.nii.gz", "sub-03/ses-1/anat/sub-03_ses-1_T2w.nii"],
    }


@pytest.mark.parametrize(("dataset", "mark"), [("ixi", "-IOP-"), ("bids", "_ce-")])
def test_the_exclusions_in_the_comments_work(request, tmp_path, dataset, mark):
    text = (SPECS / f"{dataset}.yaml").read_text().replace("# exclude:", "exclude:")
    (tmp_path / "spec.yaml").write_text(text)
    sources = find_sources(read_spec(tmp_path / "spec.yaml", request.getfixturevalue(dataset)))
    assert sources.problems == []
    assert mark not in str([names(sources.training), names(sources.validation)])
