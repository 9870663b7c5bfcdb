import pytest

from birdint_models.errors import InputError
from birdint_models.settings import PAPER_MODEL, load_settings

CLEAN = """[data]
bbs = "raw/bbs"
regions = "raw/régions.gpkg"
[study]
species = ["Northern Bobwhite", 1720]
years = [2010, 2019]
"""


def load_settings_text(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "birdint.toml"
    path.write_bytes(text.encode(encoding))
    return load_settings(path)


def test_paths_are_relative_to_the_file(tmp_path):
    settings = load_settings_text(tmp_path, CLEAN)
    assert (settings.data.bbs, settings.output.dir) == (tmp_path / "raw/bbs", tmp_path / "output")


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    assert load_settings_text(
        tmp_path, CLEAN.replace("\n", "\r\n"), "utf-8-sig"
    ) == load_settings_text(tmp_path, CLEAN)


def test_the_method_sets_defaults_that_the_model_section_overrides(tmp_path):
    settings = load_settings_text(tmp_path, CLEAN + 'method = "paper"\n[model]\nspatial = true\n')
    assert settings.model == PAPER_MODEL.model_copy(update={"spatial": True})


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_non_utf8_encodings_are_rejected(tmp_path, encoding):
    with pytest.raises(InputError, match="again as UTF-8"):
        load_settings_text(tmp_path, CLEAN, encoding)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"raw/bbs"', r'"raw\bbs"', "data.bbs: write paths with forward slashes"),
        ('"raw/bbs"', r'"C:\Users\me\bbs"', "line 2.*forward slashes"),
        ('"raw/bbs"', r"'raw\bbs'", "data.bbs: write paths with forward slashes"),
        ('"raw/bbs"', "\u201craw/bbs\u201d", "straight quotes"),
        ('bbs = "raw/bbs"', "", "data.bbs: is required"),
        ("years", "yeers", "study: unknown setting yeers; did you mean years"),
        ("[study]", "[colours]\n[study]", "unknown setting colours; the known ones are data"),
        ('["Northern Bobwhite", 1720]', '"Northern Bobwhite"', "study.species: must be a list"),
        ('"raw/bbs"', '"."', "output.dir is inside"),
        ("2010, 2019", "2019, 2010", "first before last"),
    ],
)
def test_error_names_the_setting_and_file(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"birdint.toml: .*{message}"):
        load_settings_text(tmp_path, CLEAN.replace(old, new))
