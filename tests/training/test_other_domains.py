import json

import nibabel as nib
import numpy as np
import pytest

from tests.runs import ugac_med, write_heads
from ugac_med.data.simulation import simulate_head


def test_mr_to_ct_gives_hounsfield_units(tracking_uri, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a shipped spec keeps its name in any folder
    data = write_heads(tmp_path / "data", t1=(0, 1, 2), ct=(3, 4, 5))
    (data / "t1").rename(data / "mr")
    run, out = tmp_path / "run", tmp_path / "out"
    options = {"data_spec": "data_specs/mr_ct.yaml", "dataset_dir": data, "patches::count": 4}
    options |= {"generator::widths": "[16,24]", "patches::size": 32, "reviews": 1}
    options |= {"recipes::anchored::registrations": "[0,0.2]", "tracking_uri": tracking_uri}
    assert ugac_med("train", max_steps=400, output_dir=run, **options) == 0
    new = write_heads(tmp_path / "new", t1=(50,)) / "t1"
    assert ugac_med("translate", new, out, model=run, direction="mr_to_ct") == 0

    real = simulate_head(50, "ct").voxels
    ours, sigma = (
        nib.load(out / f"person50_{kind}.nii.gz").get_fdata()
        for kind in ("translation", "uncertainty")
    )
    air, brain, bone = real < -980, abs(real - 30) < 20, real > 800
    assert np.median(ours[air]) < -950
    assert abs(np.median(ours[brain]) - 30) < 40
    assert np.median(ours[bone]) > 500
    error = np.sqrt(np.mean((ours - real)[~air] ** 2))
    assert error / 3 < np.sqrt(np.mean(sigma[~air] ** 2)) < 3 * error
    assert "-1000 to 1500" in (out / "person50.json").read_text()
    assert json.loads((out / "manifest.json").read_text())["items"][0]["status"] == "done"

    pairs = write_heads(tmp_path / "pairs", t1=(50,), ct=(50,))
    (pairs / "t1").rename(pairs / "mr")
    words = ("evaluate", pairs, tmp_path / "scores", "--no-robustness")
    assert ugac_med(*words, model=run, tracking_uri=tracking_uri) == 0
    (model,) = json.loads((tmp_path / "scores" / "evaluation.json").read_text())["models"]
    in_hounsfield = model["summary"]["mae_units"]["mean"]
    assert in_hounsfield == pytest.approx(np.abs(ours - real)[~air].mean(), rel=0.15)
    assert "mae_units" in (tmp_path / "scores" / "report.html").read_text()
