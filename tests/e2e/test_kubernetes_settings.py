"""The kfp-kubernetes settings that have a meaning on one machine."""

import os
from pathlib import Path
from secrets import token_hex

import pytest
from kfp import dsl, kubernetes
from kfp.dsl import OutputPath
from stage import (
    adjusted,
    chain,
    command_lines_with,
    crash,
    files_with,
    kill_launcher_above,
    step,
    with_retries,
)

SHARED_MEMORY = Path("/dev/shm")


def setting(function, *arguments, **options):
    return lambda task: function(task, *arguments, **options)


def reader(script, *settings):
    """A pipeline of one step, which notes what its script prints."""
    return chain(adjusted(step("read", f'note sees "$({script})"'), *settings))


def test_secrets_and_config_maps_become_variables(cogway, stage):
    password = token_hex(12)
    stage.configure(
        kubernetes={
            "secrets": {"database": {"password": {"env": "PGPASSWORD"}}},
            "config_maps": {"tuning": {"batch": 32, "unused": "x"}},
        }
    )
    pipeline = reader(
        'echo "$PASSWORD $BATCH ${PGPASSWORD-only}"; echo "$PASSWORD $BATCH" >&2',
        setting(kubernetes.use_secret_as_env, "database", {"password": "PASSWORD"}),
        setting(kubernetes.use_config_map_as_env, "tuning", {"batch": "BATCH"}),
    )
    cogway.run(pipeline, env={"PGPASSWORD": password})
    assert stage.notes("read", "sees") == [f"{password} 32 only"]
    assert cogway.logs("read") == "*** 32\n"
    assert files_with(password, cogway.home) == []


def test_the_variables_themselves_can_be_given_instead(cogway, stage):
    pipeline = reader(
        'echo "$PASSWORD $BATCH"',
        setting(kubernetes.use_secret_as_env, "database", {"password": "PASSWORD"}),
        setting(kubernetes.use_config_map_as_env, "tuning", {"batch": "BATCH"}),
    )
    cogway.run(pipeline, "--secret", "PASSWORD", "--env", "BATCH=8", env={"PASSWORD": "hunter2"})
    assert stage.notes("read", "sees") == ["hunter2 8"]


def test_a_secret_reaches_only_the_step_that_uses_it(cogway, stage):
    stage.configure(kubernetes={"secrets": {"hub": {"token": {"env": "HUB"}}}})
    script = 'note sees "${TOKEN-none}" $(ls /etc/hub)'
    user = adjusted(
        step("user", script),
        setting(kubernetes.use_secret_as_env, "hub", {"token": "TOKEN"}),
        setting(kubernetes.use_secret_as_volume, "hub", "/etc/hub"),
    )
    cogway.run(chain(user, step("other", script)), env={"HUB": "hunter2"})
    assert stage.notes("user", "sees") == ["hunter2 token"]
    assert stage.notes("other", "sees") == ["none"]


def test_a_parameter_or_an_earlier_step_can_name_the_secret(cogway, stage):
    secrets = {name: {"key": {"env": name.upper()}} for name in ("given", "chosen")}
    stage.configure(kubernetes={"secrets": secrets})

    @dsl.pipeline
    def named(secret: str):
        choice = step("choose", 'printf chosen >"$out"', out=OutputPath(str))()
        read = step("read", 'note sees "$A $B"')()
        kubernetes.use_secret_as_env(read, secret, {"key": "A"})
        kubernetes.use_secret_as_env(read, choice.output, {"key": "B"})

    cogway.run(named, "-p", "secret=given", env={"GIVEN": "one", "CHOSEN": "two"})
    assert stage.notes("read", "sees") == ["one two"]


def test_everything_missing_is_named_with_its_fix_before_the_run(cogway, stage):
    pipeline = reader(
        "true",
        setting(kubernetes.use_secret_as_env, "database", {"password": "PASSWORD"}),
        setting(kubernetes.use_config_map_as_env, "tuning", {"batch": "BATCH"}),
        setting(kubernetes.use_secret_as_volume, "tls", "/tls"),
        setting(kubernetes.use_config_map_as_volume, "vocabulary", "/words"),
        setting(kubernetes.mount_pvc, "datasets", "/datasets"),
    )
    errors = cogway.run(pipeline, status=2).errors
    assert [(error["kind"], error["step"]) for error in errors] == [("environment", "read")] * 5
    for name, fix in [
        ("'database'", "--secret PASSWORD"),
        ("'tuning'", "--env BATCH"),
        ("'tls'", "kubernetes.secrets"),
        ("'vocabulary'", "kubernetes.config_maps"),
        ("'datasets'", "kubernetes.claims"),
    ]:
        assert any(name in e["message"] and fix in e["message"] for e in errors), name
    assert stage.starts == {}


def test_optional_secrets_and_config_maps_may_be_missing(cogway, stage):
    pipeline = reader(
        "echo ${PASSWORD-unset} ${BATCH-unset} $(find /tls /words)",
        setting(kubernetes.use_secret_as_env, "db", {"password": "PASSWORD"}, optional=True),
        setting(kubernetes.use_config_map_as_env, "tuning", {"batch": "BATCH"}, optional=True),
        setting(kubernetes.use_secret_as_volume, "tls", "/tls", optional=True),
        setting(kubernetes.use_config_map_as_volume, "vocabulary", "/words", optional=True),
    )
    cogway.run(pipeline)
    assert stage.notes("read", "sees") == ["unset unset /tls /words"]


@pytest.mark.parametrize("ending", ["success", "cancel", "lost launcher"])
def test_a_mounted_secret_is_private_in_memory_and_gone_afterwards(cogway, stage, ending):
    key = token_hex(12)
    certificates = cogway.write("certificates/tls.key", key).parent
    stage.configure(kubernetes={"secrets": {"tls": str(certificates)}})
    script = """
        cat /cogway-test/tls/tls.key; touch /cogway-test/tls/new 2>/dev/null || note read-only
        note sees $(cat /cogway-test/tls/*); hold
    """
    mount = setting(kubernetes.use_secret_as_volume, "tls", "/cogway-test/tls")
    driver = cogway.start_run(chain(adjusted(step("read", script), mount)))
    assert stage.await_note("read", "sees") == key
    assert stage.notes("read", "read-only")
    assert not Path("/cogway-test").exists()
    assert files_with(key, cogway.home) == command_lines_with(key) == []
    [copy] = files_with(key, SHARED_MEMORY)
    folder = SHARED_MEMORY / copy.relative_to(SHARED_MEMORY).parts[0]
    assert folder.stat().st_mode & 0o077 == 0

    if ending == "success":
        stage.release("read")
        driver.wait()
        assert cogway.logs("read") == "***"
    else:
        if ending == "lost launcher":
            crash(driver)
            kill_launcher_above(stage.await_start("read"))
        cogway("cancel", "last")
    assert not folder.exists()


def test_a_config_maps_content_is_mounted_and_is_in_the_cache_key(cogway, stage):
    words = cogway.write("words.txt", "cog")
    stage.configure(kubernetes={"config_maps": {"m": {"rate": "0.10", "w": {"file": str(words)}}}})
    mount = setting(kubernetes.use_config_map_as_volume, "m", "/config")
    file = cogway.compile(reader("cat /config/rate /config/w", mount))
    cogway.run(file)
    cogway.run(file)
    words.write_text("way")
    cogway.run(file)
    assert stage.notes("read", "sees") == ["0.10cog", "0.10way"]


def test_a_claim_is_the_named_folder_or_one_in_the_state_folder(cogway, stage):
    datasets = cogway.write("datasets/2024/rows", "rows").parent.parent
    stage.configure(kubernetes={"claims": {"datasets": str(datasets)}})
    models = cogway.home / "claims" / "models"
    models.mkdir(parents=True)
    pipeline = reader(
        "cp /data/rows /models/copy",
        setting(kubernetes.mount_pvc, "datasets", "/data", sub_path="2024"),
        setting(kubernetes.mount_pvc, "models", "/models"),
    )
    cogway.run(pipeline)
    assert (models / "copy").read_text() == "rows"


def test_a_sub_path_cannot_leave_its_claim(cogway, stage):
    stage.configure(kubernetes={"claims": {"here": str(cogway.folder)}})
    pipeline = reader("true", setting(kubernetes.mount_pvc, "here", "/data", sub_path="../config"))
    [error] = cogway.run(pipeline, status=2).errors
    assert "subPath" in error["message"]


def through_claim(**name):
    @dsl.pipeline
    def pipeline():
        claim = kubernetes.CreatePVC(access_modes=["ReadWriteOnce"], size="1Gi", **name)
        tasks = [claim]
        for component in (
            step("write", "echo rows >>/data/rows"),
            step("read", "note sees $(cat /data/rows); is_mended"),
        ):
            tasks.append(component().after(tasks[-1]))
            kubernetes.mount_pvc(tasks[-1], claim.outputs["name"], "/data")
        kubernetes.DeletePVC(pvc_name=claim.outputs["name"]).after(tasks[-1])

    return pipeline


@pytest.mark.parametrize("name", [{"pvc_name": "work"}, {"pvc_name_suffix": "-work"}], ids=str)
def test_a_created_claim_lasts_through_a_resume_until_it_is_deleted(cogway, stage, name):
    file = cogway.compile(through_claim(**name))
    cogway.run(file, status=1)
    [claim] = (cogway.home / "claims").iterdir()
    assert claim.name.endswith("work")
    stage.mend()
    cogway("resume", "last")
    assert not claim.exists()
    assert stage.starts == {"write": 1, "read": 2}

    # The new claim is empty, so a cached "write" would leave nothing to read.
    assert cogway.run(file).executed == {"createpvc", "write", "read", "deletepvc"}
    assert stage.notes("read", "sees") == ["rows"] * 3


def test_a_folder_that_the_user_named_is_never_deleted(cogway, stage):
    precious = cogway.write("mine/precious", "years of work")
    stage.configure(kubernetes={"claims": {"work": str(precious.parent)}})
    stage.mend()
    cogway.run(through_claim(pvc_name="work"))
    assert sorted(os.listdir(precious.parent)) == ["precious", "rows"]


@pytest.mark.parametrize("name", ["absent", "..", "../../work", ""])
def test_deleting_what_is_no_claim_fails_and_removes_nothing(cogway, stage, name):
    kept = cogway.home / "claims" / "kept"
    kept.mkdir(parents=True)

    @dsl.pipeline
    def delete(claim: str):
        kubernetes.DeletePVC(pvc_name=claim)

    result = cogway.run(delete, "-p", f"claim={name}", status=1)
    assert "does not exist" in result.step("deletepvc")["detail"]
    assert kept.exists()
    assert (cogway.folder / "pipeline.yaml").exists()


def test_empty_and_ephemeral_volumes_last_for_one_attempt(cogway, stage):
    script = """
        note sees $(find /disk /memory /ephemeral -type f) $(stat -f -c %T /memory)
        echo left-$COGWAY_RUN_ID | tee /disk/a /memory/b /ephemeral/c >/dev/null
        [ "$COGWAY_ATTEMPT" = 2 ]
    """
    component = adjusted(
        with_retries(step("read", script), 1),
        setting(kubernetes.empty_dir_mount, "disk", "/disk"),
        setting(kubernetes.empty_dir_mount, "memory", "/memory", medium="Memory"),
        setting(kubernetes.add_ephemeral_volume, "e", "/ephemeral", ["ReadWriteOnce"], "1Gi"),
    )
    left = f"left-{cogway.run(chain(component)).run_id}"
    assert stage.notes("read", "sees") == ["tmpfs", "tmpfs"]
    assert files_with(left, cogway.home) == files_with(left, SHARED_MEMORY) == []


def test_pod_fields_become_variables(cogway, stage):
    pipeline = reader(
        'echo "$TEAM $NOTE $NAMESPACE $ADDRESS"',
        setting(kubernetes.add_pod_label, "team", "vision"),
        setting(kubernetes.add_pod_annotation, "note", "nightly"),
        setting(kubernetes.use_field_path_as_env, "TEAM", "metadata.labels['team']"),
        setting(kubernetes.use_field_path_as_env, "NOTE", "metadata.annotations['note']"),
        setting(kubernetes.use_field_path_as_env, "NAMESPACE", "metadata.namespace"),
        setting(kubernetes.use_field_path_as_env, "ADDRESS", "status.podIP"),
    )
    cogway.run(pipeline)
    assert stage.notes("read", "sees") == ["vision nightly default 127.0.0.1"]


def test_each_setting_without_a_meaning_here_gets_a_note(cogway, stage):
    expression = {"key": "disk", "operator": "In", "values": ["ssd"]}
    settings = {
        "nodeSelector": setting(kubernetes.add_node_selector, "pool", "gpu"),
        "tolerations": setting(kubernetes.add_toleration, "spot", "Exists"),
        "affinity": setting(kubernetes.add_node_affinity, [expression]),
        "imagePullSecrets": setting(kubernetes.set_image_pull_secrets, ["registry"]),
        "imagePullPolicy": setting(kubernetes.set_image_pull_policy, "Always"),
        "securityContext": setting(kubernetes.set_security_context, run_as_user=1234),
        "size": setting(kubernetes.empty_dir_mount, "disk", "/disk", size_limit="1Gi"),
    }
    findings = cogway.check(reader("true", *settings.values())).json["findings"]
    assert {finding["severity"] for finding in findings} == {"note"}
    for name in settings:
        assert any(name in finding["message"] for finding in findings), name


def test_a_claim_with_a_data_source_is_refused(cogway, stage):
    source = {"kind": "VolumeSnapshot", "name": "monday"}
    [error] = cogway.run(through_claim(pvc_name="work", data_source=source), status=2).errors
    assert "data_source" in error["message"]
