"""What a batch writes, and under which names."""

import gzip
import json
import os

import nibabel as nib
import numpy as np
import pytest
from bids import BIDSLayout

from tests.batch.stand_in import KINDS, StandIn, files_under, translate, translation
from tests.dicom_builders import PATIENT, pixels, save, save_nifti, series
from ugac_med.errors import OUT_OF_MEMORY, ScanError, UserError


def files_holding(text, folder):
    def holds(name):
        content = (folder / name).read_bytes()
        content = gzip.decompress(content) if name.endswith(".gz") else content
        return text.lower().encode() in (name.encode() + content).lower()

    return list(filter(holds, files_under(folder)))


def test_folders_are_mirrored(source, out, capsys):
    voxels = save_nifti(source / "a" / "b" / "head.nii.gz")
    save(series(), source / "c")
    status, [nifti, dicom] = translate(source, out)
    assert status == 0
    [note] = nifti["warnings"]
    assert nifti == {
        "input": "a/b/head.nii.gz",
        "status": "done",
        "reason": None,
        "outputs": {kind: f"a/b/head_{kind}.nii.gz" for kind in KINDS},
        "warnings": [note],
        "findings": [nifti["findings"][0] | {"sentence": note}],
        "trust": "ok",
        "expected_error": 0.25,
        "sidecar": "a/b/head.json",
        "series": None,
        "file_count": None,
        "person": nifti["person"],
        "visit": "",
        "target": "t2",
        "direction": "t1_to_t2",
        "inputs": ["a/b/head.nii.gz"],
    }
    assert (dicom["series"], dicom["file_count"]) == ("3_head", 5)
    assert dicom["input"] == "c/001.dcm"
    assert dicom["outputs"] == {kind: f"c/3_head_{kind}.nii.gz" for kind in (*KINDS, "source")}
    np.testing.assert_array_equal(translation(out, nifti), voxels * 2)
    np.testing.assert_array_equal(translation(out, dicom), pixels().T * 2)
    sidecar = json.loads((out / "a/b/head.json").read_text())
    assert (sidecar["format"], sidecar["model"]) == (3, "stand-in")
    assert (sidecar["input"], sidecar["warnings"]) == (nifti["input"], nifti["warnings"])
    printed = capsys.readouterr()
    assert "2 done, 0 skipped, 0 failed." in printed.out
    assert "2/2" in printed.err


def test_selection(source, out):
    save_nifti(source / "sub-01_FLAIR.nii")
    save_nifti(source / "sub-01_T1w.nii")
    save_nifti(source / "sub-01_task-rest_bold.nii", shape=(4, 4, 4, 2))
    status, items = translate(source, out)
    assert (status, [item["status"] for item in items]) == (0, ["skipped", "done", "skipped"])
    assert "--select all" in items[0]["reason"]
    status, items = translate(source, out, select="all")
    assert (status, [item["status"] for item in items]) == (1, ["done", "done", "failed"])
    assert items[0]["warnings"] == ["It is FLAIR, not T1, going by its BIDS suffix."]


def test_odd_and_clashing_names_never_share_an_output(source, out):
    names = [
        *("t1.nii", "t1.nii.gz", "T1.nii", "t1_2.nii", "manifest.nii", "manifest.json/a.nii"),
        *("-a b#[1]*.nii", "line\nbreak.nii", "頭部.nii", os.fsdecode(b"latin\xfc.nii")),
        *("ü" * 125 + "a.nii", "ü" * 125 + "b.nii"),
    ]
    voxels = {name: save_nifti(source / name, seed) for seed, name in enumerate(names)}
    status, items = translate(source, out)
    assert (status, len(items)) == (0, len(names))
    assert len({item["sidecar"].lower() for item in items}) == len(names)
    for item in items:
        np.testing.assert_array_equal(translation(out, item), voxels[item["input"]] * 2)


def test_two_series_of_one_name(source, out):
    save(series(pixels(seed=1)) + series(pixels(seed=2)), source)
    _, items = translate(source, out)
    assert [item["sidecar"] for item in items] == ["3_head.json", "3_head_2.json"]


def test_a_users_own_files_are_never_replaced(source):
    save_nifti(source / "a.nii")
    (source / "a.json").write_text('{"EchoTime": 0.01}')
    save_nifti(source / "b.nii")
    save_nifti(source / "b_scale.nii.gz")
    before = {path: path.read_bytes() for path in source.iterdir()}
    assert translate(source / "a.nii", source)[1][0]["sidecar"] == "a_2.json"
    assert "did not write is where its scale" in translate(source / "b.nii", source)[1][0]["reason"]
    assert {path: path.read_bytes() for path in before} == before


def test_earlier_outputs_are_no_inputs(source):
    save(series(), source / "dicom")
    first = translate(source, source / "out", select="all", dicom=True)
    assert translate(source, source / "out", select="all", dicom=True) == first
    (source / "out").rename(source / "moved")
    _, [scan, *earlier] = translate(source, source / "out", select="all")
    assert scan["status"] == "done"
    assert [item["reason"] for item in earlier] == ["It is an earlier output of ugac-med."] * 7


def test_an_output_can_be_translated_by_naming_it(source, out):
    voxels = save_nifti(source / "a.nii")
    translate(source, out)
    _, [item] = translate(out / "a_translation.nii.gz", out / "back")
    np.testing.assert_array_equal(translation(out / "back", item), voxels * 4)


def test_bids_in_gives_a_derivative_that_pybids_indexes(source):
    save_nifti(source / "sub-01/ses-a/anat/sub-01_ses-a_run-2_FLAIR.nii.gz", seed=1)
    t1 = save_nifti(source / "sub-01/ses-a/anat/sub-01_ses-a_run-2_T1w.nii.gz")
    save_nifti(source / "sub-02/anat/sub-02_desc-preproc_T1w.nii.gz")
    (source / "dataset_description.json").write_text('{"Name": "raw", "BIDSVersion": "1.10.0"}')
    out = source / "derivatives" / "ugac-med"
    status, items = translate(source, out, select="all")
    assert (status, len(items)) == (0, 3)
    assert [item["outputs"]["scale"].rpartition("/")[2] for item in items] == [
        "sub-01_ses-a_run-2_desc-scale2_T2w.nii.gz",
        "sub-01_ses-a_run-2_desc-scale_T2w.nii.gz",
        "sub-02_desc-preprocScale_T2w.nii.gz",
    ]
    layout = BIDSLayout(source, derivatives=True)
    [image] = layout.get(scope="ugac-med", desc="translation", suffix="T2w", extension=".nii.gz")
    assert (image.entities["session"], image.entities["run"]) == ("a", 2)
    assert image.get_metadata()["model"] == "stand-in"
    np.testing.assert_array_equal(image.get_image().get_fdata(), t1 * 2)
    assert translate(source, out, select="all") == (status, items)


def test_dicom_is_written_for_dicom_alone(source, out):
    save(series(), source)
    save_nifti(source / "a.nii")
    _, [dicom, nifti] = translate(source, out, dicom=True)
    for kind in ("translation", "uncertainty"):
        assert dicom["outputs"][f"{kind}_dicom"] == f"3_head_{kind}_dicom"
        assert len(files_under(out / f"3_head_{kind}_dicom")) == 5
    assert "no study to join" in nifti["warnings"][-1]


@pytest.mark.filterwarnings("error")
def test_no_identifying_tag_is_written_or_printed(source, out, capfd, caplog):
    save(series(), source / "sound")
    save(series(PixelSpacing=None), source / "broken")
    for path in save(series(SeriesInstanceUID="2.25.777777"), source / "invalid"):
        path.write_bytes(path.read_bytes().replace(b"2.25.777777", b"Secret UID."))
    _, items = translate(source, out)
    assert [item["status"] for item in items] == ["failed", "done", "done"]
    for value in ("secret", PATIENT["PatientBirthDate"], PATIENT["StudyDate"], "2.25.100"):
        assert files_holding(value, out) == []
        assert value not in ("".join(capfd.readouterr()) + caplog.text).lower()


def test_pseudonyms_leave_real_names_in_the_key_alone(source, out, capsys):
    voxels = save_nifti(source / "Smith" / "smith.nii")
    save(series(SeriesDescription="Smith T1"), source / "Smith" / "dicom")
    save(series(), source / "Smith" / "cut", "smith{}")[-1].write_bytes(b"")
    _, items = translate(source, out, pseudonymise=True)
    assert [item["input"] for item in items] == ["scan-0001", "scan-0002", "scan-0003"]
    assert files_holding("smith", out) == ["pseudonym_key.json"]
    assert "smith" not in "".join(capsys.readouterr()).lower()
    key_file = out / "pseudonym_key.json"
    key = json.loads(key_file.read_text())["key"]
    assert key["scan-0003"]["input"] == str(source / "Smith" / "smith.nii")
    assert key_file.stat().st_mode & 0o077 == 0

    save_nifti(source / "Adams.nii", seed=1)
    model = StandIn()
    _, [new, *old] = translate(source, out, model, pseudonymise=True)
    assert (new["input"], old, len(model.seen)) == ("scan-0004", items, 1)
    np.testing.assert_array_equal(translation(out, old[2]), voxels * 2)

    with pytest.raises(UserError, match="made with --pseudonymise"):
        translate(source, out)
    key_file.write_text(json.dumps({"key": {"scan-0002": key["scan-0002"]}}))
    with pytest.raises(UserError, match="changed or damaged"):
        translate(source, out, pseudonymise=True)
    key_file.unlink()
    with pytest.raises(UserError, match="Put it back"):
        translate(source, out, pseudonymise=True)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (ScanError("It shows no head."), "It shows no head."),
        (MemoryError(), OUT_OF_MEMORY),
        (RuntimeError("CUDA out of memory."), OUT_OF_MEMORY),
        (RuntimeError("boom"), "It caused an unexpected RuntimeError: boom."),
    ],
)
def test_one_bad_scan_never_stops_the_rest(error, reason, source, out, capsys):
    def refuse_small(volume):
        if volume.voxels.shape == (3, 3, 3):
            raise error

    save_nifti(source / "a\x1b[2J.nii", shape=(3, 3, 3))
    save(series(), source / "b")[-1].write_bytes(b"")
    save_nifti(source / "c.nii")
    status, [a, b, c] = translate(source, out, StandIn(before=refuse_small, trust="review"))
    assert (status, a["status"], a["reason"], a["outputs"]) == (1, "failed", reason, {})
    assert b["reason"].endswith("See b/005.dcm.")
    assert (c["status"], c["trust"]) == ("done", "review")
    assert (a["trust"], a["expected_error"]) == (None, None)
    printed = capsys.readouterr().out
    assert f"failed: a\\x1b[2J.nii: {reason}" in printed
    assert "review: c.nii" in printed


def test_a_model_that_gives_nan_writes_nothing(source, out):
    save_nifti(source / "a.nii")
    _, [item] = translate(source, out, StandIn(gain=np.nan), report=False)
    assert "not finite" in item["reason"]
    assert files_under(out) == ["manifest.json"]


def test_an_empty_folder_is_no_success(source, out, capsys):
    source.mkdir()
    assert translate(source, out) == (1, [])
    assert "no DICOM or NIfTI file" in capsys.readouterr().out


def test_wrong_calls_change_nothing(source, out, tmp_path):
    save_nifti(source / "a.nii")
    (source / "dataset_description.json").write_text("{}")
    for name in ("app/manifest.json", "raw/dataset_description.json"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text('{"Name": "mine"}')
    before = files_under(tmp_path)
    for cause, arguments, options in [
        ("no file or folder", (tmp_path / "typo", out), {}),
        ("contrast or all", (source, out), {"select": "t1"}),
        ("is the input folder", (source, source), {}),
        ("is a file", (source, source / "a.nii"), {}),
        ("Cannot write to .*Not a directory", (source, source / "a.nii" / "out"), {}),
        ("not from ugac-med", (source, tmp_path / "app"), {}),
        ("another BIDS dataset", (source, tmp_path / "raw"), {}),
        ("MR images alone", (source, out, StandIn(target="ct")), {"dicom": True}),
    ]:
        with pytest.raises(UserError, match=cause):
            translate(*arguments, **options)
    assert files_under(tmp_path) == before


def test_maps_chooses_the_volumes(source, out):
    save(series(), source)
    _, [item] = translate(source, out, maps="uncertainty, translation,total", dicom=True)
    kinds = ["translation", "uncertainty", "translation_dicom", "uncertainty_dicom"]
    assert list(item["outputs"]) == kinds
    assert "--maps names total" in item["warnings"][-1]
    assert translate(source, out, maps=["uncertainty"])[1] == [item]
    _, [item] = translate(source, out, maps=["shape"])
    assert item["outputs"].keys() == {"shape", *kinds}
    assert translate(source, out / "new", maps="total")[1][0]["status"] == "failed"
    with pytest.raises(UserError, match="did you mean scale"):
        translate(source, out, maps="translation,scales")


@pytest.mark.parametrize("gain", [1e-4, -0.37, 2, 1e5])
def test_16_bits_keep_the_values_and_the_grid(gain, source, out):
    voxels = save_nifti(source / "a.nii", shape=(20, 20, 20)).astype(np.float32)
    voxels[0], voxels[1], voxels[2, 0, 0] = 0, 1e-3, 9000
    nib.save(given := nib.Nifti1Image(voxels, nib.load(source / "a.nii").affine), source / "a.nii")
    _, [item] = translate(source, out, StandIn(gain=gain), int16=True)
    image, expected = nib.load(out / item["outputs"]["translation"]), voxels * gain
    assert (image.get_data_dtype(), image.header["sform_code"]) == (np.int16, 2)
    np.testing.assert_allclose(image.affine, given.affine, atol=1e-6)
    assert np.abs(image.get_fdata() - expected).max() <= 9000 * abs(gain) / 32767
    assert not image.get_fdata()[0].any()
    assert (image.get_fdata()[expected > 0] > 0).all()
    shown = sorted([image.header["cal_min"], image.header["cal_max"]], key=abs)
    assert shown == pytest.approx([0, 995 * gain], rel=0.01)


def test_the_reason_for_a_review_leads_in_the_manifest_and_the_sidecar(source, out):
    save_nifti(source / "a.nii")
    _, [item] = translate(source, out, StandIn(trust="review"))
    for stored in (item, json.loads((out / item["sidecar"]).read_text())):
        assert [each["code"] for each in stored["findings"]] == ["odd", "contrast_unchecked"]
