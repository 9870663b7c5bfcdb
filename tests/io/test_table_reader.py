import random

import openpyxl
import pytest

from birdint_models.errors import InputError
from birdint_models.io import table_reader
from birdint_models.io.numeric_columns import parse_numeric_column
from birdint_models.io.table_reader import read_table

REQUIRED_COLUMNS = ("site", "count", "effort")
CLEAN_CSV = "site,count,effort\nOak,3,1.5\nElm,1200,20\n"


def read_rows(path):
    table = read_table(path, REQUIRED_COLUMNS, aliases={"Site name": "site"})
    counts = parse_numeric_column(table, "count", is_integer=True, minimum=0)
    return list(zip(table.site, counts, parse_numeric_column(table, "effort"), strict=True))


def parse_text(directory, text):
    (directory / "a.csv").write_bytes(text.encode())
    return read_rows(directory / "a.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace(",", "\t"),
        "sep=;\nsite;count;effort\nOak;3;1,5\nElm;1.200;20\n",
        "Counts, by site\n,,\nSITE_NAME , Count,EFFORT,\n\nOak , 3.0,1.5,\n,,,\nElm,1 200,2e1,\n",
        'note,effort,count,site\n"two\nlines","1,5",3,Oak\n,20,"1,200",Elm',
        CLEAN_CSV.replace("Elm", "site,count,effort\nElm"),
    ],
)
def test_text_variants_parse_to_the_same_rows(tmp_path, text):
    assert parse_text(tmp_path, text) == [("Oak", 3, 1.5), ("Elm", 1200, 20)]


def test_workbook_with_notes_sheet_and_title_row(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Data")
    for row in (["Title"], [], ["Site", "Count", "Effort"], ["Oak", 3, 1.234], [], [7, "4", 2]):
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert read_rows(tmp_path / "a.xlsx") == [("Oak", 3, 1.234), ("7", 4, 2)]
    assert list(read_table(tmp_path / "a.xlsx", REQUIRED_COLUMNS).index) == [4, 6]
    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="all have the required columns"):
        read_rows(tmp_path / "a.xlsx")
    (tmp_path / "a.xlsx").write_text(CLEAN_CSV)
    with pytest.raises(InputError, match="not a readable workbook"):
        read_rows(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("thousands_separator", "decimal_separator"), [(",", "."), (".", ","), (" ", ","), ("", ".")]
)
def test_numbers_round_trip_with_any_separators(tmp_path, thousands_separator, decimal_separator):
    rng = random.Random(1)
    values = [round(10 ** rng.uniform(-2, 7), rng.randrange(5)) for _ in range(300)]
    translation = str.maketrans({",": thousands_separator, ".": decimal_separator})
    lines = [f"a;1;{value:,}".removesuffix(".0").translate(translation) for value in values]
    rows = parse_text(tmp_path, "\n".join(["site;count;effort", *lines]))
    assert [effort for _, _, effort in rows] == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the header lacks site, count, effort"),
        ("site,count\nOak,3", r"lacks effort \(found: site, count\)"),
        ("site,count,effort", "no rows"),
        ("site,count,Count,effort\nOak,1,2,3", "more than one column maps to count"),
        (CLEAN_CSV + "\nAsh,-1,2", "line 5: count '-1' is negative"),
        (CLEAN_CSV + "Ash,2.5,2", "line 4: count '2.5' is not an integer"),
        (CLEAN_CSV + "Ash,NA,2", "line 4: count 'NA' is missing"),
        (CLEAN_CSV + "Ash,1,inf", "line 4: effort 'inf' is not a number"),
        (CLEAN_CSV + "Ash,1,2,5", "line 4: 4 values, but the header has 3"),
        (CLEAN_CSV.replace("Oak", '"Oak'), "line 2: a quote is not closed"),
        ("site;count;effort\nOak;1;1,234\nElm;1;20", "line 2: effort '1,234' is ambiguous"),
    ],
)
def test_error_names_the_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"a.csv.*{message}"):
        parse_text(tmp_path, text)


def test_missing_or_oversized_file_is_rejected(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        read_rows(tmp_path / "a.csv")
    monkeypatch.setattr(table_reader, "MAX_TABLE_BYTES", 10)
    with pytest.raises(InputError, match="at most"):
        parse_text(tmp_path, CLEAN_CSV)
