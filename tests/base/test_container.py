import errno
import json
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from netwright import ModelFileError
from netwright.core.files import check_writable, replacing
from netwright.core.models import container

HEADER = {"name": "Größe", "layers": [3, 1], "score": 0.1, "none": None}


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.nw"
    container.write(path, HEADER, {"weights": np.arange(6.0), "ops": np.eye(2, dtype=np.int32)})
    return path


@pytest.mark.parametrize("seed", range(10))
def test_arrays_of_any_type_and_layout_come_back_equal(tmp_path, seed):
    rng = np.random.default_rng(seed)
    arrays = {}
    for dtype in ("f4", "f8", ">f8", "i4", "i8", "u1", "?"):
        array = (100 * rng.random(rng.integers(0, 5, rng.integers(1, 4)))).astype(dtype)
        arrays |= {dtype: array, f"{dtype}.T": array.T, f"{dtype}[::2]": array[::-2]}
    container.write(tmp_path / "m", HEADER, arrays | {"scalar": np.array(1.5)})
    header, loaded = container.read(tmp_path / "m")
    assert header == HEADER
    assert loaded.pop("scalar").shape == ()
    assert loaded.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array)
        assert (loaded[name].shape, loaded[name].dtype.name) == (array.shape, array.dtype.name)


def test_equal_content_gives_equal_bytes(saved, tmp_path):
    container.write(tmp_path / "again", *container.read(saved))
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_every_truncation_is_refused(saved):
    content = saved.read_bytes()
    for length in range(len(content)):
        saved.write_bytes(content[:length])
        with pytest.raises(ModelFileError, match="damaged" if length > 40 else "model"):
            container.read(saved)


def test_no_flipped_bit_changes_what_is_read(saved):
    content = saved.read_bytes()
    bits = np.random.default_rng(0).integers(8, size=len(content))
    for position, bit in enumerate(bits):
        edited = bytearray(content)
        edited[position] ^= 1 << bit
        saved.write_bytes(edited)
        with suppress(ModelFileError):
            # JSON has several spellings of one thing, such as \u00f6 and \u00F6.
            container.write(saved, *container.read(saved))
            assert saved.read_bytes() == content


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", b"\x80\x04K\x01.", safetensors.numpy.save({"w": np.ones(2)})]
)
def test_foreign_files_are_refused(saved, content):
    saved.write_bytes(content)
    with pytest.raises(ModelFileError, match="is not a netwright model"):
        container.read(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    entry = json.dumps({"format": container.FORMAT_VERSION + 1})
    saved.write_bytes(safetensors.numpy.save({}, metadata={"netwright": entry}))
    with pytest.raises(ModelFileError, match="Upgrade"):
        container.read(saved)


def test_a_full_disk_leaves_the_old_file_whole_and_no_draft(saved, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ModelFileError, match="No space"):
        container.write(saved, {}, {})
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_the_old_file_stands_until_the_new_one_is_complete(saved):
    before = saved.read_bytes()
    with replacing(saved) as file:
        file.write(b"new")
        file.flush()
        assert saved.read_bytes() == before
    assert saved.read_bytes() == b"new"


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks a file that is open")
def test_a_file_that_is_open_elsewhere_is_kept_and_the_cause_is_named(saved):
    before = saved.read_bytes()
    with saved.open("rb"), pytest.raises(ModelFileError, match="open in another program"):
        container.write(saved, {}, {})
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_read_only_file_under_the_rules_of_windows_leaves_no_draft(saved, monkeypatch):
    def refuse_read_only(path):
        if not path.stat().st_mode & stat.S_IWRITE:
            raise PermissionError(errno.EACCES, "Access is denied", str(path))

    saved.chmod(stat.S_IREAD)
    with monkeypatch.context() as patch, pytest.raises(ModelFileError, match="is read-only"):
        patch.setattr(sys, "platform", "win32")
        patch.setattr(Path, "replace", lambda draft, _: refuse_read_only(draft))
        patch.setattr(Path, "unlink", lambda path: refuse_read_only(path) or os.unlink(path))  # noqa: PTH108
        container.write(saved, {}, {})
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_replacing_keeps_links_and_permissions(saved):
    link = saved.with_name("latest.nw")
    link.symlink_to(saved)
    saved.chmod(0o600)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert saved.read_bytes() == b"new"
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["absent/model.nw", "."])
def test_an_unwritable_path_is_found_beforehand_and_named(tmp_path, name):
    with pytest.raises(OSError) as caught:
        check_writable(tmp_path / name)
    assert caught.value.filename == str(tmp_path / name)
    assert not list(tmp_path.iterdir())
