"""Artifacts pass without a copy, and nothing that a step does to its input lasts."""

import subprocess
from pathlib import Path

import pytest
from harness import shell
from kfp import dsl
from kfp.dsl import Dataset, Input, Model, Output, OutputPath

python = dsl.component(base_image="python:3.11")

make = shell(
    "make",
    'mkdir -p "$data/sub"; echo one >"$data/a"; echo two >"$data/sub/b"',
    data=Output[Dataset],
)
read = shell(
    "read",
    'cd "$data"; find . -type f | sort | xargs cat >"$out"',
    data=Input[Dataset],
    out=OutputPath(str),
)
spoil = shell(
    "spoil",
    'set -e; echo spoilt >"$data/a"; rm -r "$data/sub"; echo new >"$data/c"; cat "$data/a"',
    data=Input[Dataset],
)


def has_overlays(folder):
    for name in ("lower", "upper", "work"):
        (folder / name).mkdir(parents=True)
    options = "userxattr,lowerdir=lower,upperdir=upper,workdir=work"
    command = ["unshare", "-Urm", "mount", "-t", "overlay", "overlay", "-o", options, "lower"]
    return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0


@pytest.fixture
def overlays(tmp_path):
    if not has_overlays(tmp_path / "probe"):
        pytest.skip("needs overlay mounts in a user namespace")


@pytest.fixture(params=["overlay", "copy"])
def either_guard(request, cogway):
    if request.param == "copy":
        cogway.write("cogway.yaml", "copy_inputs: true")


def files_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


@pytest.mark.usefixtures("overlays")
def test_a_step_reads_the_very_file_that_the_last_one_wrote(cogway):
    write = shell("write", 'head -c 1000000 /dev/urandom >"$data"', data=Output[Dataset])
    # A copy would have a change time of its own.
    look = shell("look", 'stat -c "%n %.9Z" "$data"', data=Input[Dataset])

    @dsl.pipeline
    def passing() -> Dataset:
        data = write().output
        look(data=data)
        return data

    file = Path(cogway.run(passing).outputs["Output"]["uri"])
    name, changed = cogway.logs("look").split()
    assert (name, int(changed.replace(".", ""))) == (str(file), file.stat().st_ctime_ns)
    assert [path for path in cogway.home.rglob("*") if path.lstat().st_size == 1000000] == [file]


@pytest.mark.usefixtures("either_guard")
def test_a_step_that_alters_its_input_harms_no_other_step_or_run(cogway):
    @dsl.pipeline
    def innocent() -> Dataset:
        return make().output

    @dsl.pipeline
    def careless() -> str:
        data = make().output
        return read(data=data).after(spoil(data=data)).output

    first = cogway.run(innocent).outputs["Output"]["uri"]
    second = cogway.run(careless)
    assert second.step("make")["cached"]
    assert cogway.logs("spoil").startswith("spoilt\n")
    assert second.outputs == {"Output": "one\ntwo\n"}
    assert files_in(first) == {"a": "one\n", "sub/b": "two\n"}
    assert cogway.run(innocent).executed == set()


@pytest.mark.usefixtures("overlays")
def test_the_log_says_that_changes_to_an_input_were_dropped(cogway):
    @dsl.pipeline
    def careless():
        data = make().output
        spoil(data=data)
        read(data=data)

    cogway.run(careless)
    assert "dropped" in cogway.logs("spoil")
    assert cogway.logs("read") == ""


@pytest.mark.usefixtures("either_guard")
def test_a_step_cannot_alter_the_users_own_folder(cogway):
    cogway.write("my data, v:1/a", "one")
    cogway.write("my data, v:1/sub/b", "two")
    cogway.run(spoil, "-p", "data=my data, v:1")
    assert files_in(cogway.folder / "my data, v:1") == {"a": "one", "sub/b": "two"}


@pytest.mark.usefixtures("either_guard")
@pytest.mark.parametrize("name", ["rows.csv", "link.csv"])
def test_a_step_cannot_alter_an_imported_file(cogway, name):
    append = shell("append", 'echo more >>"$data" && cat "$data"', data=Input[Dataset])

    @dsl.pipeline
    def imports():
        append(data=dsl.importer(name, Dataset).output)

    file = cogway.write("rows.csv", "rows\n")
    (cogway.folder / "link.csv").symlink_to("rows.csv")
    cogway.run(imports)
    assert cogway.logs("append").startswith("rows\nmore\n")
    assert file.read_text() == "rows\n"


@pytest.mark.usefixtures("either_guard")
def test_a_step_cannot_alter_what_a_link_in_its_input_folder_leads_to(cogway):
    blob = cogway.write("blobs/1f3a", "weights")
    cogway.write("snapshot/sub/b", "")
    (cogway.folder / "snapshot/a").symlink_to("../blobs/1f3a")
    cogway.run(spoil, "-p", "data=snapshot")
    assert blob.read_text() == "weights"


@pytest.mark.usefixtures("overlays")
@pytest.mark.parametrize("inside", ["state", "root"])
def test_outputs_last_even_if_they_lie_within_an_input_folder(cogway, inside):
    script = 'touch "$data/new"; cat "$data/rows" >"$out"'
    look = shell("look", script, data=Input[Dataset], out=OutputPath(str))
    cogway.write("rows", "rows")
    if inside == "state":
        cogway.env["COGWAY_HOME"] = str(cogway.folder / ".state")
    else:
        cogway.write("cogway.yaml", "root: results")
    assert cogway.run(look, "-p", "data=.").outputs == {"out": "rows"}
    assert not (cogway.folder / "new").exists()


@pytest.mark.usefixtures("either_guard")
@pytest.mark.parametrize("command", ["mv", "ln -s", "cp -al"])
def test_an_output_made_of_the_input_is_as_safe_as_any(cogway, command):
    script = f'{command} "$data" "$out" || {{ rm -rf "$out"; cp -r "$data" "$out"; }}'
    forward = shell("forward", script, data=Input[Dataset], out=Output[Dataset])

    @dsl.pipeline
    def origin() -> Dataset:
        return make().output

    @dsl.pipeline
    def chain() -> str:
        forwarded = forward(data=make().output).output
        return read(data=forwarded).after(spoil(data=forwarded)).output

    original = cogway.run(origin).outputs["Output"]["uri"]
    result = cogway.run(chain)
    assert files_in(original) == {"a": "one\n", "sub/b": "two\n"}
    assert result.outputs == {"Output": "one\ntwo\n"}


@pytest.mark.usefixtures("either_guard")
def test_a_step_may_write_beside_an_input_file(cogway):
    pack = shell("pack", 'echo rows | gzip >"$data"', data=Output[Dataset])
    script = 'mv "$data" "$data.gz" && gunzip "$data.gz" && cat "$data" >"$out"'
    unpack = shell("unpack", script, data=Input[Dataset], out=OutputPath(str))

    @dsl.pipeline
    def in_place() -> str:
        return unpack(data=pack().output).output

    assert cogway.run(in_place).outputs == {"Output": "rows\n"}
    assert cogway.run(in_place).executed == set()


def test_artifacts_go_under_the_root_and_name_their_task(cogway):
    uri = Path(cogway.run(make, "--root", "my results").outputs["data"]["uri"])
    assert "make" in str(uri.relative_to(cogway.folder / "my results"))
    assert files_in(uri) == {"a": "one\n", "sub/b": "two\n"}


def test_a_folder_stands_for_a_bucket(cogway):
    fetch = shell("fetch", "cat /gcs/team-data/set/a")

    @dsl.pipeline
    def remote() -> str:
        fetch()
        return read(data=dsl.importer("gs://team-data/set", Dataset).output).output

    cogway.write("mirror/set/a", "mirrored\n")
    assert cogway.run(remote, "--bucket", "gs://team-data=mirror").outputs == {
        "Output": "mirrored\n"
    }
    assert cogway.logs("fetch") == "mirrored\n"
    assert not Path("/gcs/team-data").exists()


@pytest.mark.usefixtures("shared_environments")
def test_python_steps_may_move_return_or_never_write_their_artifacts(cogway):
    @python
    def produce(suffixed: Output[Model], elsewhere: Output[Model], unwritten: Output[Model]):
        import pathlib

        suffixed.path += ".pt"
        pathlib.Path(suffixed.path).write_text("suffixed")
        pathlib.Path("local.pt").write_text("elsewhere")
        elsewhere.set_path("local.pt")
        unwritten.metadata["note"] = "only metadata"

    @python
    def combine(a: Model, b: Model, c: Model) -> Model:
        import pathlib

        model = Model(uri=dsl.get_uri(), metadata=c.metadata)
        texts = [pathlib.Path(part.path).read_text() for part in (a, b)]
        pathlib.Path(model.path).write_text(" ".join([*texts, a.path[-3:]]))
        return model

    @dsl.pipeline
    def styles() -> Model:
        made = produce().outputs
        return combine(a=made["suffixed"], b=made["elsewhere"], c=made["unwritten"]).output

    model = cogway.run(styles).outputs["Output"]
    assert Path(model["uri"]).read_text() == "suffixed elsewhere .pt"
    assert (model["type"], model["metadata"]) == ("system.Model", {"note": "only metadata"})
    assert cogway.run(styles).executed == set()


def test_a_link_into_the_steps_own_home_outlives_it(cogway):
    script = 'echo weights >blob; mkdir "$model"; ln -s "$PWD/blob" "$model/weights"'
    model = cogway.run(shell("download", script, model=Output[Model])).outputs["model"]
    assert files_in(model["uri"]) == {"weights": "weights\n"}


def test_lineage_names_the_step_that_made_each_input_even_from_the_cache(cogway):
    @dsl.pipeline
    def chain():
        read(data=make().output)

    first = cogway.run(make)
    [made] = cogway.show("last", "make").json["lineage"]
    cogway.run(chain)
    [used] = cogway.show("last", "read").json["lineage"]
    assert (made["direction"], made["uri"]) == ("output", first.outputs["data"]["uri"])
    assert used == made | {"direction": "input", "producer": f"{first.run_id}/make"}
    assert used["digest"]
