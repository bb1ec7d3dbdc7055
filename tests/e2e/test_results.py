import json
import subprocess
import zipfile

from silo.local import sample
from tests.support.programs import need
from tests.support.trees import write_tree


def test_a_trained_model_comes_back_as_one_zip_from_the_cli_and_from_curl(stack, tmp_path):
    unzip, curl, _ = need("unzip"), need("curl"), need("bwrap")
    words = {"good": b"a superb film", "bad": b"a dull film"}
    reviews = {f"{label}/{n}.txt": text for label, text in words.items() for n in range(20)}
    stack.shell.run("dataset", "upload", write_tree(tmp_path / sample.BUCKET, reviews), "--wait")
    run = stack.shell.json("run", sample.write_job(tmp_path), cwd=tmp_path)["id"]

    stack.shell.run("results", "get", run, cwd=tmp_path)
    api = stack.silo.api
    request = ["-H", f"Authorization: Bearer {api.token}", f"{api.url}/v1/results/{run}/zip"]
    subprocess.run([curl, "-fsSLo", "curl.zip", *request], cwd=tmp_path, check=True)

    ours, theirs = tmp_path / f"sentiment-{run}-result.zip", tmp_path / "curl.zip"
    for path in (ours, theirs):
        subprocess.run([unzip, "-tq", path], check=True)
    assert ours.read_bytes() == theirs.read_bytes()
    weights = json.loads(zipfile.ZipFile(ours).read("model/weights.json"))
    assert weights["superb"] > 0 > weights["dull"]
