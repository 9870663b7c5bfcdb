import gzip
import io
import random
import tarfile
import zipfile

import pytest

from birdint_models.errors import InputError
from birdint_models.io import archives
from birdint_models.io.archives import list_members
from tests.sources.bbs.factories import create_zip

CONTENT = random.Random(1).randbytes(5000)


def create_tar(files):
    archive_bytes = io.BytesIO()
    with tarfile.open(fileobj=archive_bytes, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return archive_bytes.getvalue()


ARCHIVES = {
    "a.txt": CONTENT,
    "a.txt.gz": gzip.compress(CONTENT),
    "a.ZIP": create_zip({"directory/a.txt": CONTENT, "__MACOSX/a.txt": b"", "._a.txt.gz": b"x"}),
    "a.tar": create_tar({"./a.txt.gz": gzip.compress(CONTENT)}),
    "a.tgz": gzip.compress(create_tar({"a.txt": CONTENT})),
    "b.zip": create_zip({"inner.zip": create_zip({"a.txt": CONTENT})}),
}


def read_members(directory):
    contents = {}
    for member in list_members(directory):
        with member.open() as stream:
            contents[member.name] = stream.read()
    return contents


@pytest.mark.parametrize("name", ARCHIVES)
def test_every_archive_format_yields_the_same_content(tmp_path, name):
    (tmp_path / name).write_bytes(ARCHIVES[name])
    assert read_members(tmp_path) == {"a.txt": CONTENT}


@pytest.mark.parametrize("name", list(ARCHIVES)[1:])
def test_truncated_archive_is_rejected(tmp_path, name):
    for length in (1, 511, 512, 1024, *random.Random(2).sample(range(1, 5000), 20)):
        (tmp_path / name).write_bytes(ARCHIVES[name][:length])
        with pytest.raises(InputError, match=f"{name}.*truncated or corrupt"):
            read_members(tmp_path)


@pytest.mark.parametrize("name", list(ARCHIVES)[1:])
def test_corrupt_byte_never_yields_different_content(tmp_path, name):
    rng = random.Random(3)
    size = len(ARCHIVES[name])
    for offset in (*range(0, 120, 3), *range(size - 240, size), *rng.sample(range(size), 20)):
        corrupted = bytearray(ARCHIVES[name])
        corrupted[offset] ^= rng.randrange(1, 256)
        (tmp_path / name).write_bytes(corrupted)
        try:
            contents = read_members(tmp_path)
        except InputError as error:
            assert name in str(error)
        else:
            assert contents.get("a.txt", CONTENT) == CONTENT


def test_wrong_gzip_checksum_is_rejected(tmp_path):
    archive_bytes = gzip.compress(CONTENT)
    (tmp_path / "a.txt.gz").write_bytes(archive_bytes[:-8] + bytes(4) + archive_bytes[-4:])
    with pytest.raises(InputError, match="corrupt"):
        read_members(tmp_path)


def test_tar_truncated_between_members_is_rejected(tmp_path):
    (tmp_path / "a.tar").write_bytes(create_tar({"a": bytes(512), "b": CONTENT})[:1024])
    with pytest.raises(InputError, match="truncated"):
        list_members(tmp_path)


def test_truncated_zip_of_zips_is_not_read_as_an_inner_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_STORED) as archive:
        archive.writestr("first.zip", create_zip({"a.txt": b"a"}))
        archive.writestr("second.zip", create_zip({"b.txt": CONTENT}))
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes()[:2000])
    with pytest.raises(InputError, match="truncated"):
        list_members(tmp_path)


def test_nesting_depth_limit(tmp_path):
    archive_bytes = create_zip({"a.txt": CONTENT})
    for _ in range(archives.MAX_NESTING_DEPTH - 1):
        archive_bytes = create_zip({"inner.zip": archive_bytes})
    (tmp_path / "a.zip").write_bytes(archive_bytes)
    assert read_members(tmp_path) == {"a.txt": CONTENT}
    (tmp_path / "a.zip").write_bytes(create_zip({"inner.zip": archive_bytes}))
    with pytest.raises(InputError, match="nested more than 4 deep"):
        list_members(tmp_path)


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_MEMBERS", "more than 2 files"), ("MAX_INNER_ZIP_BYTES", "at most")]
)
def test_size_limits(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(archives, limit, 2)
    (tmp_path / "a.zip").write_bytes(create_zip({"b.zip": create_zip(dict.fromkeys("abc", b""))}))
    with pytest.raises(InputError, match=message):
        list_members(tmp_path)


def test_enospc_is_not_reported_as_archive_corruption(tmp_path):
    (tmp_path / "a.ZIP").write_bytes(ARCHIVES["a.ZIP"])
    with pytest.raises(OSError, match="No space"), list_members(tmp_path)[0].open():
        raise OSError(28, "No space left on device")


@pytest.mark.parametrize("seed", range(8))
def test_zip_member_is_complete_for_any_read_size(tmp_path, seed):
    rng = random.Random(seed)
    # A trailing run of one byte leaves output in the decompressor after its last input.
    content = rng.randbytes(rng.randrange(50_000)) + b"a" * rng.randrange(300_000)
    (tmp_path / "a.zip").write_bytes(create_zip({"a.txt": content}))
    [member] = list_members(tmp_path)
    with member.open() as stream:
        parts = iter(lambda: stream.read(rng.choice([1, 100, 4096, 70_000])), b"")
        assert b"".join(parts) == content
