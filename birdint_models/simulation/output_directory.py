"""Writes a simulation's directory without overwriting files that it did not create."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from birdint_models.errors import InputError
from birdint_models.io.archives import Member

SETTINGS_FILE = "birdint.toml"
MANIFEST_FILE = ".simulation.json"
OUTPUT_ENTRIES = ("raw", "truth", SETTINGS_FILE)


def write_simulation(directory: Path, cache_key: str, write: Callable[[Path], None]) -> Path:
    """Call `write`, unless `directory` is up to date for `cache_key`. Return the settings path.

    An earlier simulation is replaced only if no file has been added or modified.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / ".simulation.lock"):
            _write_if_stale(directory, cache_key, write)
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{directory}: {error.strerror}. Choose another directory.") from None
    return directory / SETTINGS_FILE


def _write_if_stale(directory: Path, cache_key: str, write: Callable[[Path], None]) -> None:
    manifest_path = directory / MANIFEST_FILE
    stored_key, digests = json.loads(
        manifest_path.read_text() if manifest_path.exists() else '["", {}]'
    )
    existing_files = _list_output_files(directory)
    modified_files = [
        name
        for name in existing_files
        if name not in digests or Member(directory / name).compute_digest() != digests[name]
    ]
    is_complete = stored_key == cache_key and set(existing_files) == set(digests)
    if is_complete and set(modified_files) <= {SETTINGS_FILE}:  # users are expected to edit these
        return
    if modified_files:
        raise InputError(
            f"{directory / modified_files[0]} was added or modified outside a simulation, and "
            "would be lost. Choose another directory, or remove the file."
        )
    with TemporaryDirectory(dir=directory, prefix=".partial-") as staging_name:
        staging_directory = Path(staging_name)
        write(staging_directory)
        digests = {
            name: Member(staging_directory / name).compute_digest()
            for name in _list_output_files(staging_directory)
        }
        (staging_directory / MANIFEST_FILE).write_text(json.dumps([cache_key, digests]))
        for name in OUTPUT_ENTRIES:
            if (directory / name).exists():
                shutil.move(directory / name, staging_directory / f"old-{name}")
        for name in (MANIFEST_FILE, *OUTPUT_ENTRIES):
            (staging_directory / name).replace(directory / name)


def _list_output_files(directory: Path) -> list[str]:
    paths = (
        path
        for name in OUTPUT_ENTRIES
        for path in (directory / name, *(directory / name).rglob("*"))
    )
    return sorted(path.relative_to(directory).as_posix() for path in paths if path.is_file())
