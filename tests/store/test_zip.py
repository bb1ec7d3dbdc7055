import io
import os
import subprocess
import zipfile
from datetime import UTC, datetime

import pytest

from silo.model.errors import Damaged, NotFound
from silo.store.folder import LocalFolder
from silo.store.manifest import Manifest, write_manifest
from silo.store.parts import cut_into_parts
from silo.store.writer import PackWriter
from silo.store.zip import Selection, write_zip
from tests.store.memory import Memory
from tests.support.programs import need
from tests.support.trees import MIB, noise, read_tree, write_tree

MADE = datetime(2027, 1, 2, tzinfo=UTC)


def stored(path):
    silo, folder = Memory(), LocalFolder(path, outside_links="skip")
    silo.bytes_read = 0
    with PackWriter(silo.__setitem__) as writer:
        for part in cut_into_parts(folder.entries):
            folder.pack(part, writer, {})
    return silo, Manifest(write_manifest(writer.chunks, silo.__setitem__)[0], silo.__getitem__)


def zipped(path, only=""):
    (silo, manifest), out = stored(path), io.BytesIO()
    write_zip(Selection(manifest, only), silo, MADE, out.write)
    return out


def test_unzip_gives_the_folder_back(tmp_path):
    files = {"model/w.bin": noise(2 * MIB + 1), "empty": b"", "é a\\b": b"x", "run.sh": b"true"}
    folder, out = write_tree(tmp_path / "in", files), tmp_path / "out"
    (folder / "run.sh").chmod(0o755)
    (folder / "log").mkdir()
    (folder / "best").symlink_to(folder / "model/w.bin")
    (folder / "leak").symlink_to(write_tree(tmp_path, {"secret": b"s"}) / "secret")
    (tmp_path / "r.zip").write_bytes(zipped(folder).getvalue())
    env = os.environ | {"LC_ALL": "C.UTF-8"}
    subprocess.run([need("unzip"), "-q", tmp_path / "r.zip", "-d", out], check=True, env=env)
    subprocess.run([need("sha256sum"), "--strict", "-c", "SHA256SUMS"], cwd=out, check=True)
    assert len((out / "SHA256SUMS").read_text().splitlines()) == len(files)
    (out / "SHA256SUMS").unlink()
    assert read_tree(out) == files | {"best": files["model/w.bin"]}
    assert os.readlink(out / "best") == "model/w.bin"
    assert os.access(out / "run.sh", os.X_OK)
    assert (out / "log").is_dir()
    assert not os.path.lexists(out / "leak")


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        ("./model/", ["ckpt/9/w", "ckpt/last", "model/config", "model/final"]),
        ("model/config", ["model/config"]),
        ("model.txt", ["model.txt"]),
    ],
)
def test_a_part_comes_with_what_its_links_lead_to(tmp_path, only, expected):
    write_tree(tmp_path, dict.fromkeys(["ckpt/8/w", "ckpt/9/w", "model/config", "model.txt"], b"x"))
    (tmp_path / "ckpt/last").symlink_to("9")
    (tmp_path / "model/final").symlink_to("../ckpt/last/w")
    assert zipfile.ZipFile(zipped(tmp_path, only)).namelist() == [*expected, "SHA256SUMS"]
    with pytest.raises(NotFound, match="no files at 'mod'"):
        zipped(tmp_path, "mod")


def test_the_users_own_checksums_are_kept(tmp_path):
    archive = zipfile.ZipFile(zipped(write_tree(tmp_path, {"SHA256SUMS": b"mine"})))
    assert archive.namelist() == ["SHA256SUMS", "SHA256SUMS_"]
    assert archive.read("SHA256SUMS") == b"mine"


def test_a_stream_that_meets_damage_is_no_zip(tmp_path):
    silo, manifest = stored(write_tree(tmp_path, {"a": noise(17 * MIB), "b": b"end"}))
    last = list(manifest.chunks())[-1].pack
    silo[last], out = silo[last][:-3] + b"bad", io.BytesIO()
    with pytest.raises(Damaged):
        write_zip(Selection(manifest), silo, MADE, out.write)
    assert out.tell() > MIB
    assert not zipfile.is_zipfile(out)
