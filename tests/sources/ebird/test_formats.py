"""Every download format yields the rows of a clean file, or a descriptive error."""

import gzip
import io
import random
import tarfile
import zipfile
from pathlib import Path

import pytest

from birdint_models.errors import InputError
from birdint_models.simulation.ebird_files import OBSERVATION_COLUMNS, SAMPLING_COLUMNS
from birdint_models.sources.ebird import text_batches
from birdint_models.sources.ebird.downloads import MAX_LINE_BYTES, filter_by_kind, find_files
from birdint_models.sources.ebird.file_names import DownloadRequest, parse_request
from birdint_models.sources.ebird.staging import EBIRD_MALFORMED_ROWS
from tests.sources.ebird.factories import (
    ROBIN,
    Project,
    create_checklist,
    create_record,
    format_lines,
    format_observation_file,
    format_sampling_file,
)

REAL_HEADERS = Path(__file__).parents[4] / "shared/data/ebird-headers"
CHECKLISTS = [
    create_checklist(1),
    create_checklist(2, protocol="Stationary", km=""),
    create_checklist(3, group="G9"),
]
RECORDS = [
    create_record(CHECKLISTS[0], 4),
    create_record(CHECKLISTS[1], 2, ROBIN),
    create_record(CHECKLISTS[2], "X"),
]
EBD, SED = "ebd_relMay-2024.txt", "ebd_sampling_relMay-2024.txt"
FILES = {EBD: format_observation_file(RECORDS), SED: format_sampling_file(CHECKLISTS)}
NON_DATA_FILES = {
    "terms_of_use.txt": b"Terms",
    "BCRCodes.txt": b"BCR CODE\tBCR NAME\n",
    f"._{EBD}": b"\0",
}


@pytest.fixture(scope="module")
def expected_checklists(tmp_path_factory):
    return (
        Project(tmp_path_factory.mktemp("clean"))
        .write_download(CHECKLISTS, RECORDS)
        .get_checklists()
    )


def assert_expected_tables(project, expected_checklists):
    assert project.get_counts() == {"S1": 4, "G9": "X"}
    assert project.get_checklists().equals(expected_checklists)


def create_tar(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def create_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.skipif(not REAL_HEADERS.exists(), reason="needs the real header lines")
@pytest.mark.parametrize("layout", ["2017", "2018-02", "2018-09", "2021", "2023", "2025"])
def test_real_header_layouts(project, expected_checklists, layout):
    for name, kind, rows in ((EBD, "observations", RECORDS), (SED, "sampling", CHECKLISTS)):
        line = (REAL_HEADERS / f"{layout}-{kind}.txt").read_text()
        header = line.rstrip().split("\t")
        project.write_file(
            name, format_sampling_file(rows, header, line.removeprefix(line.rstrip()))
        )
    assert_expected_tables(project, expected_checklists)


def test_legacy_names_ids_and_protocols_in_any_column_order(project, expected_checklists):
    legacy_names = {"PROTOCOL NAME": "PROTOCOL TYPE"}
    header = [legacy_names.get(name, name) for name in reversed(SAMPLING_COLUMNS)]
    rows = [
        row | {"protocol": f"eBird - {row['protocol']} Count", "observer": "obs7"}
        for row in CHECKLISTS
    ]
    project.write_file(
        SED, format_sampling_file(rows, header).replace(b"STATE CODE", b"SUBNATIONAL1_CODE")
    )
    required_columns = [
        "SCIENTIFIC NAME",
        "COMMON NAME",
        "SAMPLING EVENT IDENTIFIER",
        "COUNTRY CODE",
    ]
    required_columns += ["GROUP IDENTIFIER", "OBSERVATION COUNT", "OBSERVATION DATE"]
    assert_expected_tables(
        project.write_file(EBD, format_observation_file(RECORDS, required_columns, "\r\n")),
        expected_checklists,
    )


def lowercase_header(text):
    header, body = text.split(b"\n", 1)
    return header.lower() + b"\n" + body


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: lowercase_header(text).replace(b"\t\n", b"\n").removesuffix(b"\n"),
        lambda text: text.decode().encode("cp1252", "replace").replace(b"\n", b"\n\n\t\t\n"),
    ],
    ids=["windows", "lower case and no trailing tab or newline", "cp1252 with empty rows"],
)
def test_encoding_and_line_ending_variants(project, expected_checklists, transform):
    for name, text in FILES.items():
        project.write_file(name, transform(text))
    assert_expected_tables(project, expected_checklists)


@pytest.mark.parametrize(
    "files",
    [
        {f"{name}.gz": gzip.compress(text) for name, text in FILES.items()},
        {
            "download.zip": create_zip(
                FILES | NON_DATA_FILES | {"ebd_relMay-2024_unvetted.txt": b"?"}
            )
        },
        {
            name.replace(".txt", ".tar"): create_tar(
                {f"{name}.gz": gzip.compress(text)} | NON_DATA_FILES
            )
            for name, text in FILES.items()
        },
        {"sampling.txt": FILES[EBD], "birds' [1]*.txt": FILES[SED]},
    ],
    ids=["gz", "zip", "tar of gz", "misleading names"],
)
def test_archive_formats(project, expected_checklists, files):
    for name, content in files.items():
        project.write_file(name, content)
    assert_expected_tables(project, expected_checklists)


def compress_with_wrong_checksum(text):
    buffer = bytearray(gzip.compress(text))
    buffer[-8] ^= 1
    return bytes(buffer)


LARGE_FILE = format_observation_file(RECORDS * 3000)  # more than the preflight reads


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (f"{EBD}.gz", compress_with_wrong_checksum(LARGE_FILE), "corrupt"),
        ("ebd.tar", create_tar({f"{EBD}.gz": compress_with_wrong_checksum(LARGE_FILE)}), "corrupt"),
        (f"{EBD}.gz", gzip.compress(LARGE_FILE)[:-200], "truncated"),
        ("ebd.zip", create_zip({EBD: LARGE_FILE})[:-200], "truncated"),
        (EBD, LARGE_FILE[:-60], "truncated: it ends in the middle of line 9,001"),
        (EBD, FILES[EBD] + b"x" * (MAX_LINE_BYTES + 1) + b"\n", "line 5 is longer than"),
        (EBD, FILES[EBD] + b"x" * (5 * MAX_LINE_BYTES), "line 5 is longer than"),
        (EBD, FILES[EBD].replace(b"OBSERVATION COUNT", b"N"), "no column OBSERVATION COUNT"),
        (EBD, FILES[EBD].replace(b"\t", b","), "tab separated"),
        (EBD, FILES[EBD].decode().encode("utf-16"), "UTF-8"),
        (EBD, b"", "header line"),
        (f"{EBD}.part", b"PK", "finished download"),
        ("MyEBirdData.csv", b"Submission ID,Common Name\n", "My eBird Data"),
        (EBD, LARGE_FILE.replace(b"2015-06-10", b"6/10/2015"), "line 2: OBSERVATION DATE is not"),
        (EBD, LARGE_FILE.replace(b"\t4\t", b"\t4.5\t"), "3,000 of 9,000 rows are malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_names_the_corrupt_file(project, name, content, message):
    project.write_file(SED, FILES[SED]).write_file(name, content)
    with pytest.raises(InputError, match=message) as exception_info:
        project.get_counts()
    assert name in str(exception_info.value)


def test_malformed_rows_are_listed_and_not_zero_filled(project):
    checklists = [create_checklist(number) for number in range(1, 6)]
    checklists += [create_checklist(6, latitude="north"), create_checklist(7, time="6:30 PM")]
    checklists += [create_checklist(8, date="2015-06-31"), create_checklist(9, km="1,5")]
    records = [create_record(checklists[0], 2), create_record(checklists[1], "lots")]
    records += [
        create_record(checklists[2], common="Northern Bobwhite\tagain"),
        create_record(checklists[3], locality="a\ttab"),
    ]
    project.write_download(checklists, [*records, create_record(checklists[3], 3)])
    assert project.get_counts() == {"S1": 2, "S2": "X", "S3": "X", "S4": 3}
    malformed_rows = project.materialize_table(EBIRD_MALFORMED_ROWS)
    assert malformed_rows["line"].tolist() == [3, 4, 5, 7, 8, 9, 10]
    causes = ["OBSERVATION COUNT", "52 fields", "52 fields", "LATITUDE", "TIME", "DATE", "DISTANCE"]
    assert all(
        cause in problem for cause, problem in zip(causes, malformed_rows["problem"], strict=True)
    )
    assert project.get_removed_counts()["sampling rows: well formed"] == 4
    assert project.get_removed_counts()["observation rows: well formed"] == 3


@pytest.mark.parametrize("seed", range(6))
def test_tsv_scanner_matches_reference_split(project, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(text_batches, "BLOCK_BYTES", rng.choice([1, 64, 1000, 50_000]))
    monkeypatch.setattr(text_batches, "BATCH_ROWS", rng.choice([1, 7, 1000]))
    header = rng.sample(OBSERVATION_COLUMNS, len(OBSERVATION_COLUMNS))
    rows = [
        create_record(
            create_checklist(number, rng.choice(["US-KS", "CA-ON", "NA-KH", "UA-05"])),
            common="c" * rng.randrange(200),
            locality='"é' * rng.randrange(70) + "\t\t" * (rng.random() < 0.05),
            date=f"2015-{rng.choice([5, 6, 7, 8, 12]):02}-10",
        )
        for number in range(500)
    ]
    end = rng.choice(["\n", "\t\n", "\r\n", "\t\r\n"])
    project.write_file(SED, FILES[SED]).write_file(
        EBD, "".join(format_lines(rows, header, end)).encode()
    )
    reader = text_batches.FileReader(
        *filter_by_kind(find_files(project.ebird_directory), "observation")
    )
    rows_by_line = {
        row["line"]: row for batch in reader.read_batches() for row in batch.to_pylist()
    }

    assert reader.n_rows == len(rows)
    for line, row in enumerate(rows, start=2):
        if "\t" in row["locality"]:
            assert rows_by_line.pop(line)["problem"]
        elif row["country"] in ("US", "CA") and row["date"][5:7] in ("06", "07"):
            names = ("problem", "sampling_event_identifier", "common_name", "observation_date")
            assert [*map(rows_by_line.pop(line).get, names)] == [
                None,
                *map(row.get, ("id", "common", "date")),
            ]
    assert not rows_by_line


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ebd_sampling_relMay-2026.tar > x.txt", DownloadRequest("May-2026")),
        (
            "ebd_US-GA_woothr_smp_relOct-2023_sampling.txt",
            DownloadRequest("Oct-2023", "US-GA", "woothr"),
        ),
        (
            "ebd_US-OH-035_200001_202112_relJun-2022.txt",
            DownloadRequest("Jun-2022", "US-OH-035", None, (200001, 202112)),
        ),
        ("ebd_AFR_relJul-2024.tar", DownloadRequest("Jul-2024", "AFR")),
        ("ebd_sensitive_relMar-2020.txt", DownloadRequest("Mar-2020", is_sensitive=True)),
        (
            "ebd_relMay-2018/ebd_zebdov_reljun-2018 (1).txt",
            DownloadRequest("Jun-2018", None, "zebdov"),
        ),
        ("birds.txt", DownloadRequest()),
    ],
)
def test_parse_request(name, expected):
    assert parse_request(name) == expected
