import pytest

from silo.model.errors import Invalid
from silo.model.globs import selector
from silo.sources.address import bucket_address, hub_address

AWS = (None, "eu-west-1", "my-data", "a b/")


@pytest.mark.parametrize(
    "typed",
    [
        (" S3://my-data/a b/ ", "", "", " EU-WEST-1"),
        ("my-data/", "/a b", "s3.eu-west-1.amazonaws.com", ""),
        ("s3a://my-data/a b/*", "", " https://S3.amazonaws.com:443/ ", "eu-west-1"),
        ("arn:aws:s3:::my-data", "a b", "my-data.s3-eu-west-1.amazonaws.com", ""),
        ("https://my-data.s3.eu-west-1.amazonaws.com/a%20b/", "", "", ""),
        ("https://s3.eu-west-1.amazonaws.com/my-data/a%20b", "", "", ""),
        ("https://s3.console.aws.amazon.com/s3/buckets/my-data?prefix=a+b/", "", "", "eu-west-1"),
    ],
)
def test_spellings_of_one_bucket(typed):
    assert bucket_address(*typed) == AWS


def test_a_link_gives_the_endpoint():
    assert bucket_address("gs://b1", "", "", "").endpoint == "https://storage.googleapis.com"
    found = bucket_address("http://minio.example:9000/b1/p", "", "", "")
    assert found == ("http://minio.example:9000", "us-east-1", "b1", "p/")


def test_only_loopback_is_taken_for_plain_http():
    assert bucket_address("b1", "", "localhost:9000/", "").endpoint == "http://localhost:9000"
    assert bucket_address("b1", "", "localhost.example", "").endpoint.startswith("https://")


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        (("", "", "", ""), "bucket"),
        (("a b", "", "", ""), "bucket"),
        (("b--use1-az4--x-s3", "", "", ""), "bucket"),
        (("data", "", "host:99999", ""), "endpoint"),
        (("data", "", "https://user:secret@host", ""), "endpoint"),
        (("data", "", "https://[:::]", ""), "endpoint"),
        (("data", "", "", "example.com/"), "region"),
    ],
)
def test_what_is_no_address_names_its_field(typed, field):
    with pytest.raises(Invalid) as refused:
        bucket_address(*typed)
    assert refused.value.field == field


@pytest.mark.parametrize(
    ("typed", "page", "revision", "prefix"),
    [
        (" hf://datasets/o/n@v1.0/ ", "datasets/o/n", "v1.0", ""),
        (
            "hf://datasets/o/n@refs/convert/parquet/en",
            "datasets/o/n",
            "refs/convert/parquet",
            "en/",
        ),
        ("huggingface.co/o/n/tree/a%2Fb/onnx", "o/n", "a/b", "onnx/"),
        ("https://huggingface.co/o/n?library=x", "o/n", "main", ""),
        ("hf://models/o/n", "o/n", "main", ""),
        ("hf://gpt2", "gpt2", "main", ""),
    ],
)
def test_spellings_of_a_repository(typed, page, revision, prefix):
    found = hub_address(typed)
    assert (found.page, found.revision, found.prefix) == (page, revision, prefix)


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("*.jpg", ["a.jpg", "b/c.jpg"]),
        (" **/*.jpg ", ["a.jpg", "b/c.jpg"]),
        ("./b/", ["b/c.jpg", "b/[1].txt"]),
        ("b/[1].txt", ["b/[1].txt"]),
        ("b", ["b/c.jpg", "b/[1].txt"]),
        ("/b/", ["b/c.jpg", "b/[1].txt"]),
        ("**/b", ["b/c.jpg", "b/[1].txt"]),
        ("*b", []),
        ("?", []),
        ("a", []),
    ],
)
def test_globs(pattern, matched):
    paths = ["a.jpg", "b/c.jpg", "b/[1].txt"]
    assert list(filter(selector([pattern]), paths)) == matched
    assert [path for path in paths if not selector([], [pattern])(path)] == matched


def test_a_string_is_not_taken_for_its_letters():
    with pytest.raises(TypeError, match="list of patterns"):
        selector([], "raw/")
