"""Runs beside the folder `data`, which stands for gs://data."""

import os
from pathlib import Path

import gcsfs
from checks import raises, run_checks
from google.api_core import exceptions
from google.cloud import storage

LARGE = os.urandom(11 << 20)
ODD = "a b+c%20é?#&=.txt"
SERVER = os.environ["COGWAY_SERVER"].partition("/t/")[0]  # Errors must not show the token.
files = gcsfs.GCSFileSystem()


def data():
    return storage.Client().bucket("data")


def names(**options):
    return [blob.name for blob in data().list_blobs(**options)]


def check_objects():
    for name, content in {ODD: b"0123456789\r\n", "empty": b""}.items():
        data().blob(f"objects/{name}").upload_from_string(content)
        assert Path("data/objects", name).read_bytes() == content
        blob = data().get_blob(f"objects/{name}")
        assert (blob.size, blob.download_as_bytes()) == (len(content), content)
        assert blob.updated and blob.time_created
        with blob.open("rb") as file:
            assert file.read() == content
    blob = data().blob(f"objects/{ODD}")
    assert blob.download_as_bytes(start=2, end=4) == b"234"
    assert blob.download_as_bytes(start=-3) == b"9\r\n"
    blob.delete()
    assert not blob.exists()
    for call in (blob.delete, blob.download_as_bytes):
        with raises(exceptions.NotFound):
            call()


def check_listed_objects_can_be_read():
    data().blob("found/a").upload_from_string("a")
    assert [blob.download_as_text() for blob in data().list_blobs(prefix="found/")] == ["a"]


def check_preconditions():
    blob = data().blob("lock")
    blob.upload_from_string("first", if_generation_match=0)
    for generation in (0, blob.generation - 1):
        with raises(exceptions.PreconditionFailed):
            data().blob("lock").upload_from_string("second", if_generation_match=generation)
    with raises(exceptions.PreconditionFailed):
        blob.delete(if_generation_match=blob.generation - 1)
    blob.upload_from_string("third", if_generation_match=blob.generation)
    assert Path("data/lock").read_text() == "third"


def check_lists():
    every = [f"list/{name}" for name in ("a", "b.c", "b/c", "b/d/e", "b0", "c")]
    for name in every:
        data().blob(name).upload_from_string("")
    assert names(prefix="list/") == names(prefix="list", page_size=2) == every
    assert names(prefix="list/b/") == every[2:4]
    assert names(prefix="list/", max_results=3) == every[:3]
    assert names(prefix="list/", start_offset="list/b/d", end_offset="list/c") == every[3:5]
    assert names(prefix="absent/") == names(prefix="list/a/") == []
    level = data().list_blobs(prefix="list/", delimiter="/", page_size=1)
    assert (len(list(level)), level.prefixes) == (4, {"list/b/"})
    with raises(exceptions.MethodNotImplemented, "matchGlob"):
        names(match_glob="**.c")


def check_large_uploads():
    Path("large").write_bytes(LARGE)
    data().blob("large/whole").upload_from_filename("large")
    data().blob("large/chunks", chunk_size=1 << 20).upload_from_filename("large", checksum="md5")
    with data().blob("large/stream").open("wb", chunk_size=1 << 20) as file:
        file.write(LARGE)
    files.put("large", "data/large/put", chunksize=5 << 20)
    files.pipe("data/large/pipe", LARGE, chunksize=5 << 20)
    with files.open("data/large/open", "wb", block_size=5 << 20) as file:
        file.write(LARGE[: 6 << 20])
        file.write(LARGE[6 << 20 :])
    assert [path.read_bytes() == LARGE for path in Path("data/large").iterdir()] == [True] * 6
    assert data().blob("large/put").download_as_bytes() == files.cat("data/large/whole") == LARGE


def check_gcsfs():
    files.pipe({f"data/tree/{ODD}": b"0123456789\n", "data/tree/b/c": b"\r\n"})
    assert Path("data/tree", ODD).read_bytes() == b"0123456789\n"
    assert files.ls("gs://data/tree") == [f"data/tree/{ODD}", "data/tree/b"]
    assert files.isdir("data/tree/b") and files.glob("data/tree/*/c") == ["data/tree/b/c"]
    assert files.cat_file(f"data/tree/{ODD}", 2, 5) == b"234"
    assert files.modified("data/tree/b/c")
    files.get("data/tree", "fetched", recursive=True)
    assert Path("fetched/b/c").read_bytes() == b"\r\n"
    files.rm("data/tree", recursive=True)
    assert not files.exists("data/tree")


def check_copies():
    data().blob("copies/a").upload_from_string("a")
    data().copy_blob(data().blob("copies/a"), data(), "copies/b")
    files.cp("data/copies/b", "data/copies/c")
    files.mv("data/copies/c", "data/copies/d/e")
    assert names(prefix="copies/") == ["copies/a", "copies/b", "copies/d/e"]
    assert Path("data/copies/d/e").read_text() == "a"


def check_nothing_outside_is_reached():
    Path("outside").mkdir()
    Path("outside/file").write_text("private")
    Path("data/links").mkdir()
    Path("data/links/folder").symlink_to("../../outside")
    Path("data/links/file").symlink_to("../../outside/file")
    for name in ("../outside/file", "links/../../outside/file", "links/folder/file", "links/file"):
        blob = data().blob(name)
        for call in (blob.download_as_bytes, blob.reload, blob.delete):
            with raises(exceptions.Forbidden):
                call()
        with raises(exceptions.Forbidden):
            blob.upload_from_string("changed")
        with raises(exceptions.Forbidden):
            data().copy_blob(blob, data(), "links/copy")
    for prefix in ("../", "links/folder/"):
        with raises(exceptions.Forbidden):
            names(prefix=prefix)
    assert names(prefix="links/") == []
    assert Path("outside/file").read_text() == "private"


def check_names_that_no_file_can_have():
    data().blob("names/a/b").upload_from_string("")
    for name in ("names/c/../d", "names/./d", "names//d"):
        with raises(exceptions.Forbidden):
            data().blob(name).upload_from_string("")
    for name in ("names/a", "names/a/b/c", "names/" + "x" * 300):
        with raises(exceptions.BadRequest):
            data().blob(name).upload_from_string("", retry=None)
    assert names(prefix="names/") == ["names/a/b"]


def check_refusals():
    with raises(exceptions.NotFound, "--bucket gs://other=FOLDER"):
        storage.Client().bucket("other").blob("a").upload_from_string("")
    with raises(exceptions.MethodNotImplemented, f"GET {SERVER}/storage/v1/b/data/iam"):
        data().get_iam_policy()
    packed = data().blob("packed")
    packed.content_encoding = "gzip"
    with raises(exceptions.MethodNotImplemented, "contentEncoding"):
        packed.upload_from_string("")
    with raises(exceptions.MethodNotImplemented, "/compose"):
        data().blob("whole").compose([data().blob("part")])


run_checks(globals())
