"""What a step that runs on the host sees."""

import os
import uuid
from pathlib import Path

import pytest
from harness import shell
from kfp import dsl
from kfp.dsl import OutputPath

environment = shell("environment", "env")


def variables_of(cogway, step):
    return dict(line.partition("=")[::2] for line in cogway.logs(step).splitlines())


def test_a_step_gets_listed_variables_but_not_the_callers_others(cogway):
    caller = {"AWS_SECRET_ACCESS_KEY": "x", "PYTHONPATH": "/x", "TZ": "Asia/Tokyo", "no_proxy": "a"}
    result = cogway.run(environment, env=caller)
    seen = variables_of(cogway, "environment")
    assert {name: seen[name] for name in caller if name in seen} == {
        "TZ": "Asia/Tokyo",
        "no_proxy": "a",
    }
    assert (seen["COGWAY_RUN_ID"], seen["COGWAY_ATTEMPT"]) == (result.run_id, "1")
    assert seen["COGWAY_STEP_ID"] == seen["KFP_POD_UID"]
    assert (seen["PYTHONUNBUFFERED"], seen["CUDA_VISIBLE_DEVICES"]) == ("1", "")


def test_env_wins_over_the_components_own_variables(cogway):
    @dsl.pipeline
    def declared():
        environment().set_env_variable("A", "own $(B)").set_env_variable("B", "own")

    cogway.run(declared, "--env", "B=given=", "--env", "C", env={"C": "caller"})
    seen = variables_of(cogway, "environment")
    assert [seen[name] for name in "ABC"] == ["own $(B)", "given=", "caller"]


def test_each_step_starts_in_an_empty_home_but_shares_the_download_cache(cogway):
    script = """set -e
        [ "$PWD" = "$HOME" ]; find "$HOME" "$TMPDIR" -mindepth 1
        mkdir -p locked/in; chmod 500 locked; touch "$TMPDIR/left"
        echo $n >>"$XDG_CACHE_HOME/seen"; cat "$XDG_CACHE_HOME/seen"
    """
    litter = shell("litter", script, n=int)

    @dsl.pipeline
    def twice():
        litter(n=1).set_display_name("first")
        litter(n=2).set_display_name("second")

    cogway.run(twice, "-j", 1)
    assert (cogway.logs("first"), cogway.logs("second")) == ("1\n", "1\n2\n")
    assert os.listdir(cogway.folder) == ["pipeline.yaml"]


def test_steps_that_name_a_file_in_tmp_each_have_their_own(cogway):
    file = f"/tmp/{uuid.uuid4()}"
    scribble = shell("scribble", f'echo $n >>{file}; cat {file} "$real"', n=int, real=str)

    @dsl.pipeline
    def sweep(real: str):
        with dsl.ParallelFor([1, 2]) as n:
            scribble(n=n, real=real)

    cogway.run(sweep, "-p", f"real={cogway.write('real', 'visible')}")
    assert cogway.logs("for-loop-2[1]/scribble").split() == ["2", "visible"]
    assert not Path(file).exists()


def test_a_step_in_a_mapped_folder_finds_its_programs_and_entrypoint(cogway):
    @dsl.container_component
    def train(out: OutputPath(str)):
        return dsl.ContainerSpec("team/trainer:2", args=[out])

    cogway.write("code/entrypoint", '#!/bin/sh\nhelper >"$1"').chmod(0o755)
    cogway.write("code/bin/helper", "#!/bin/sh\npwd").chmod(0o755)
    result = cogway.run(train, "--image", "team/trainer=host:code")
    assert result.outputs == {"out": f"{cogway.folder}/code\n"}


@pytest.mark.parametrize(
    ("image", "folder"), [("team/a:1", "exact"), ("team/a:2", "untagged"), ("team/b:1", "prefix")]
)
def test_the_most_exact_mapping_of_an_image_holds(cogway, image, folder):
    for name in ("exact", "untagged", "prefix"):
        (cogway.folder / name).mkdir()
    mappings = "{team/*: host:prefix, team/a: host:untagged, 'team/a:1': host:exact}"
    cogway.write("cogway.yaml", f"images: {mappings}")
    cogway.run(shell("where", "pwd", image=image))
    assert cogway.logs("where") == f"{cogway.folder / folder}\n"
