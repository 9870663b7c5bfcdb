"""The commands under an emulation of Windows' rules for files."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

import duckdb
import pytest

from birdint_dagster.cli import main
from birdint_models.io import checksums
from birdint_models.sources.ebird.file_names import parse_request
from tests.dagster.projects import SPECIES_NAMES

fcntl = pytest.importorskip("fcntl")
pytestmark = pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs /proc")


def list_open_paths():
    for descriptor in os.listdir("/proc/self/fd"):  # noqa: PTH208
        with suppress(OSError):
            yield os.readlink(f"/proc/self/fd/{descriptor}")  # noqa: PTH115


@pytest.fixture
def refused_paths(monkeypatch):
    """An open file cannot be renamed, replaced or deleted, nor a read-only handle flushed."""
    refused_paths = []

    def guard_paths(function, path_count):
        def call(*arguments, **options):
            parent = f"/proc/self/fd/{options['dir_fd']}" if options.get("dir_fd") else ""
            paths = {os.path.realpath(Path(parent, path)) for path in arguments[:path_count]}
            for path in paths.intersection(list_open_paths()):
                refused_paths.append(path)
                raise PermissionError(errno.EACCES, "The file is in use", path)
            return function(*arguments, **options)

        return call

    def sync_writable(descriptor, sync=os.fsync):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        sync(descriptor)

    for name, path_count in {"replace": 2, "rename": 2, "unlink": 1, "remove": 1}.items():
        monkeypatch.setattr(os, name, guard_paths(getattr(os, name), path_count))
    monkeypatch.setattr(os, "fsync", sync_writable)
    return refused_paths


def test_run_refit_and_export_close_files_before_replacing_them(project, refused_paths):
    shutil.rmtree(project.output_directory / "work/shared")
    project.configure(SPECIES_NAMES[:1], seed=2)
    assert project.run() == 0
    export = ["export", "--config", str(project.config_path)]
    for _ in range(2):
        assert main([*export, *(f"--format={name}" for name in ("duckdb", "gpkg", "tif"))]) == 0
    assert refused_paths == []


@pytest.mark.parametrize("name", ["birdint.duckdb", "posteriors/canada-goose-bbs.nc"])
def test_open_result_stops_publishing_before_any_change(project, refused_paths, capsys, name):
    expected_files = project.read_published_files()
    project.configure(SPECIES_NAMES[:1])
    path = project.output_directory / name
    with duckdb.connect(path, read_only=True) if path.suffix == ".duckdb" else path.open("rb"):
        assert project.run() == 2
    assert f"{path}: cannot be replaced. Close any program" in capsys.readouterr().err
    assert project.read_published_files() == expected_files
    assert project.run() == 0


def test_ebird_request_is_parsed_alike_with_either_separator():
    label = "ebd_US_relMay-2026/ebd_US-GA_woothr_relJun-2026.txt"
    assert parse_request(label.replace("/", "\\")) == parse_request(label)
    assert parse_request(label).species_code == "woothr"


def test_edit_is_noticed_when_ctime_is_the_creation_time(tmp_path):
    path = tmp_path / "counts.csv"
    results = []
    for mtime_ns, text in enumerate(("1,2", "1,3")):
        path.write_text(text)
        stat = os.stat_result((0,) * 10, {"st_ctime_ns": 0, "st_mtime_ns": mtime_ns})
        results.append(checksums._get_checksum(path, stat))
    assert results[0] != results[1]
