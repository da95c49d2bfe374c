from pathlib import Path

from tests.runs import ugac_med


def test_the_demo_ends_with_the_path_of_its_report(tmp_path, capsys):
    assert ugac_med("demo", tmp_path, max_steps=2) == 0
    report = Path(capsys.readouterr().out.split()[-1])
    assert report == tmp_path / "translated" / "report.html"
    assert "simulated_101" in report.read_text()
    assert (tmp_path / "mlflow.db").exists()
