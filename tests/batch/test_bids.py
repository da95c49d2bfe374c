"""A BIDS dataset gives a derivative that the official validator and pybids accept."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.batch.stand_in import KINDS, StandIn, bids_tree, translate
from ugac_med.errors import UserError

DOCS = Path(__file__).parents[2] / "docs"
INPUTS = [
    "sub-01/anat/sub-01_T1w",
    "sub-01/anat/sub-01_run-2_T1w",
    "sub-01/anat/sub-01_FLAIR",
    "sub-02/ses-a/anat/sub-02_ses-a_acq-fast_inv-1_part-mag_MP2RAGE",
    "sub-02/ses-a/anat/sub-02_ses-a_acq-fast_inv-2_part-phase_MP2RAGE",
    "sub-02/ses-a/anat/sub-02_ses-a_echo-1_flip-2_mt-off_MPM",
    "sub-02/ses-a/fmap/sub-02_ses-a_dir-AP_epi",
    "sub-03/anat/sub-03_task-rest_ce-gad_rec-norm_chunk-1_T1w",
    "sub-03/anat/sub-03_space-own_res-2_desc-brain_T1w",
]


def errors_of(dataset):
    command = [Path(sys.executable).with_name("bids-validator-deno"), dataset, "--format", "json"]
    environment = os.environ | {"DENO_NO_UPDATE_CHECK": "1"}
    found = json.loads(subprocess.run(command, capture_output=True, env=environment).stdout)
    assert found["summary"]["totalFiles"] > len(INPUTS)
    issues = found["issues"]["issues"]
    return [
        (i["code"], i.get("subCode"), i["location"]) for i in issues if i["severity"] == "error"
    ]


def test_the_validator_finds_no_error(source, out):
    bids_tree(source, *INPUTS)
    every_kind = StandIn(kinds=(*KINDS, "epistemic", "total"))
    assert translate(source, out, every_kind, select="all")[0] == 0
    bids_tree(source, INPUTS[0], seed=99)  # its earlier outputs are set aside
    # Other targets join it, one that BIDS does not know, and one whose maps are withdrawn.
    for target, maps in (("own", None), ("flair", None), ("flair", "translation,uncertainty")):
        assert translate(source, out, StandIn(target=target), maps=maps, int16=True)[0] == 0
    assert translate(source, out, every_kind, select="all", participant_label="01")[0] == 0
    assert (out / "replaced_outputs").is_dir()
    (out / "regions.csv").touch()
    (out / "sub-03/anat/sub-03_desc-planted_T2w.json").write_text("{}")  # so that it must look
    planted = ("SIDECAR_WITHOUT_DATAFILE", None, "/sub-03/anat/sub-03_desc-planted_T2w.json")
    assert errors_of(out) == [planted]


def test_the_manuals_query_gives_the_translations_and_their_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source, out = (
        bids_tree(Path("IN"), "sub-01/anat/sub-01_run-1_T1w", INPUTS[1], INPUTS[3], INPUTS[-1]),
        Path("OUT"),
    )
    (source / f"{INPUTS[1]}.json").write_text('{"SkullStripped": true}')
    _, items = translate(source, out, select="all")
    assert items[2]["sidecar"].endswith(
        "sub-02_ses-a_acq-fastinv1_part-mag_desc-translation_T2w.json"
    )
    exec(re.search(r"```python\n(.*?)```", (DOCS / "cohorts.md").read_text(), re.S)[1], names := {})
    found = {
        Path(file.path).relative_to(tmp_path / out).as_posix(): file
        for file in names["translations"]
    }
    assert found.keys() == {item["outputs"]["translation"] for item in items}
    link = json.loads((out / "dataset_description.json").read_text())["DatasetLinks"]["raw"]
    for item, stripped in zip(items, (False, True, False, True), strict=True):
        fields = found[item["outputs"]["translation"]].get_metadata()
        assert fields["SkullStripped"] == stripped
        [uri] = fields["Sources"]
        assert (out / link / uri.removeprefix("bids:raw:")).samefile(source / item["input"])


def test_what_a_user_added_stays(source, out):
    translate(bids_tree(source, INPUTS[0]), out)
    mine = {
        "sub-01/anat/sub-01_desc-scale_T2w.json": '{"Description": "mine"}',
        ".bidsignore": "notes\n",
    }
    for name, text in mine.items():
        (out / name).write_text(text)
    path = out / "dataset_description.json"
    added = {"Authors": ["A"], "DatasetLinks": {"raw": "doi:10.1/x"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | added))
    assert translate(source, out, StandIn(gain=3))[0] == 0
    assert added.items() <= json.loads(path.read_text()).items()
    assert all((out / name).read_text().startswith(text) for name, text in mine.items())


def test_the_sidecar_needs_its_translation(source, out):
    with pytest.raises(UserError, match="Add translation to --maps"):
        translate(bids_tree(source, INPUTS[0]), out, maps="uncertainty")
