import re
import subprocess
import sys
from pathlib import Path

from tests.support.trees import MIB, noise, read_tree, write_tree

PAGE = Path(__file__).parents[2] / "docs" / "format.md"


def test_the_pages_script_restores_a_dataset_without_silo(service, silo, tmp_path):
    files = {"a/text": b"words " * MIB, "a/noise": noise(MIB + 1), "empty": b"", "é\n": b"1"}
    original = write_tree(tmp_path / "original", files)
    (original / "link").symlink_to("a/text")
    dataset = silo.uploads.from_folder(original)
    service.drain()
    keys = [item["Key"] for item in service.s3.list_objects_v2(Bucket="silo")["Contents"]]
    write_tree(
        tmp_path, {k: service.s3.get_object(Bucket="silo", Key=k)["Body"].read() for k in keys}
    )
    [script] = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    arguments = (tmp_path / "datasets" / dataset.id, "1", tmp_path / "restored")
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    assert read_tree(tmp_path / "restored") == read_tree(original)
