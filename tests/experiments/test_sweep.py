import json

import pytest
import toy

import emb2emb_fast as ef
from emb2emb_fast.cli.main import main


def test_curves_rivals_and_a_page_in_which_text_stays_text(toy_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frames = toy.frames(6, 10_000)
    files = {style: toy.in_style(frames, style) for style in ("formal", "casual")}
    files["theirs"] = [f"{text} <script>x</script>" for text in files["casual"] + files["formal"]]
    for name, texts in files.items():
        (tmp_path / name).write_text("\n".join(texts) + "\n\n")
    flags = "--source formal casual --to casual formal --judge formal=formal casual=casual --strength 0 1 --out report"
    assert main(["sweep", "--model", str(toy_folder), *flags.split(), "--rival", "<b>$x_$=theirs"]) == 0
    assert "auto, strength 1" in capsys.readouterr().out

    result = json.loads((tmp_path / "report" / "sweep.json").read_text())
    unchanged, rewritten = result["curves"]["auto"]
    assert (unchanged["accuracy"], rewritten["accuracy"], result["points"]["<b>$x_$"]["accuracy"]) == (0, 100, 100)
    assert (tmp_path / "report" / "sweep.png").read_bytes().startswith(b"\x89PNG")
    page = (tmp_path / "report" / "sweep.html").read_text()
    assert all(part in page for part in ("<ins>", "<del>", "&lt;b&gt;", "data:image/png"))
    assert not any(part in page for part in ("<script", "<b>", "http:", "https:"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rivals": {"x": []}}, "1 sources but 0 in x"),
        ({"rivals": {"auto": ["a"]}}, "may not be called"),
        ({"strengths": [99]}, "strength"),
    ],
)
def test_errors_come_before_anything_is_written(bundled, tmp_path, settings, message):
    with pytest.raises(ef.InputError, match=message):
        ef.sweep(
            bundled, ["Bad food."], "positive", lambda texts: ["positive"] * len(texts), tmp_path / "out", **settings
        )
    assert not (tmp_path / "out").exists()


def test_a_report_replaces_an_earlier_one_and_no_other_file(bundled, tmp_path):
    def sweep():
        sources = ["Bad food.", ""]
        return ef.sweep(bundled, sources, "positive", list, tmp_path, methods=["auto"], strengths=[0])["count"]

    (tmp_path / "sweep.html").write_text("mine")
    with pytest.raises(ef.InputError, match="is in the way"):
        sweep()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"sweep.html": "mine"}
    (tmp_path / "sweep.html").unlink()
    assert (sweep(), sweep()) == (1, 1)
