"""Published scripts that submit to Vertex AI, unchanged, with test programs for their images."""

import json
import os

import pytest
from harness import REPO, wait_until
from images import bucket, image, serving_image

SOURCES = (REPO.parent / "shared/corpus/reference-pipelines/sources").resolve()
if not SOURCES.is_dir():
    pytest.skip("needs the corpus in ../shared", allow_module_level=True)

DOWNLOAD = """
for option in ("--dataset_path", "--workspace_path"):
    assert options[option].startswith("/gcs/"), options
    Path(options[option]).mkdir(parents=True)
    Path(options[option], "text").write_text(options["--dataset"])
"""
PREPROCESS = 'shutil.copytree(options["--dataset_path"], options["--tokenized_dataset_path"])'
TRAIN = """
model, score = Path(sys.argv[3]), json.loads(sys.argv[7])["score"]
assert Path(sys.argv[5], "text").exists() and Path(sys.argv[6], "text").exists()
model.mkdir(parents=True)
(model / "word").write_text(str(score))
(model / "metrics.json").write_text(json.dumps({f"eval_rouge{n}": score for n in "12L"}))
"""
CONVERT = """
assert sys.argv[2].startswith("gs://"), sys.argv
Path(sys.argv[3]).mkdir(parents=True)
shutil.copy(sys.argv[2].replace("gs://", "/gcs/") + "/word", sys.argv[3])
"""


@pytest.fixture
def t5(sdk, cogway):
    """Runs the script on a model with the given score, and returns the run."""
    registry = "gcr.io/llm-containers/"
    options = [
        image(cogway, registry + "train", {"download.py": DOWNLOAD, "preprocess.py": PREPROCESS}),
        image(cogway, registry + "batch", {"run_batch.sh": TRAIN}),
        image(cogway, registry + "convert", {"convert_t5.sh": CONVERT}),
        image(cogway, registry + "deploy", {}, sdk),
        serving_image(cogway, registry + "predict*"),
    ]
    # The script compiles to /tmp/pipeline.json.
    own_tmp = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/tmp", "--chdir", SOURCES]
    for folder in (cogway.root, sdk, SOURCES):
        own_tmp += ["--bind", folder, folder]

    def run(score, *flags):
        config = json.loads((SOURCES / "configs/small1vm1gpu.json").read_text())
        config["train_config"]["score"] = score
        files = {
            "config": config,
            "verify_payload": {"instances": ["text"]},
            "verify_result": {"predictions": [f"{score} text"]},
        }
        flags += tuple(f"--{k}={cogway.write(k, json.dumps(v))}" for k, v in files.items())
        script = (
            sdk / "bin/python",
            "t5_pipeline.py",
            "--project=demo",
            "--pipeline_root=gs://t5s/r",
        )
        cogway("exec", "--fit", *options, "--", *own_tmp, *script, *flags)
        run = next(run["run_id"] for run in cogway.runs() if run["name"] == "llm-pipeline")
        wait_until(lambda: cogway.show(run).json["state"] not in ("PENDING", "RUNNING"), run, 180)
        assert cogway.show(run).json["state"] == "SUCCEEDED"
        return cogway.show(run)

    return run


def test_t5_deploys_only_what_is_better_or_forced(cogway, t5):
    first = t5(30.5, "--verify")
    worse = t5(20.5)
    assert worse.step("should-deploy")["outputs"] == {"Output": "abort"}
    assert worse.step("download")["cached"]
    request = cogway.write("request.json", '{"instances": ["text"]}')
    assert cogway("endpoint", "predict", "t5", request).json["predictions"] == ["30.5 text"]
    forced = t5(20.5, "--override_deploy", "--verify")
    better = t5(40.5, "--verify", "--cleanup_endpoint")
    assert cogway("endpoint", "list", "--json").json["endpoints"] == []

    for number, (run, score) in enumerate([(first, 30.5), (forced, 20.5), (better, 40.5)], 1):
        version = cogway("model", "show", f"t5@{number}", "--json").json
        assert (version["lineage"]["run"], version["lineage"]["step"]) == (run.run_id, "train")
        assert version["metrics"]["eval_rouge1"] == score
        sources = {data["name"] for data in version["lineage"]["data"]}
        assert sources == {"data", "workspace_path", "raw_dataset"}


def test_t5_with_triton(cogway, t5):
    run = t5(30.5, "--use_faster_transformer", "--verify", "--cleanup_endpoint")
    assert len(run.executed) == 6
    assert cogway("endpoint", "list", "--json").json["endpoints"] == []


NANOCHAT_STEP = """
from google.cloud import storage
bucket = storage.Client().bucket(options["--gcs-bucket"].removeprefix("gs://"))
assert {earlier!r} is None or bucket.blob({earlier!r}).exists()
bucket.blob({name!r}).upload_from_string(os.environ["CUDA_VISIBLE_DEVICES"])
"""


def test_nanochat(sdk, cogway):
    chain = ["tokenizer", "pretraining", "midtraining", "sft", "report"]
    programs = {
        f"vertex_pipelines/{name}_step.py": NANOCHAT_STEP.format(name=name, earlier=earlier)
        for name, earlier in zip(["data_download", *chain], [None, None, *chain], strict=False)
    }
    folder, mapping = bucket(cogway, "example")
    options = "--fit", mapping, image(cogway, "gcr.io/nzp-nanochat/nanochat", programs, sdk)
    flags = "--gcp-project=demo", "--gcs-bucket=gs://example", "--pipeline-root=gs://example/root"
    script = sdk / "bin/python", SOURCES / "nanochat_pipeline.py"
    cogway("exec", *options, "--", *script, *flags, "--service-account=runner")
    assert len(cogway.show().executed) == 6
    assert [(folder / name).read_text() for name in chain] == ["", "0", "0", "0", ""]


GSUTIL = "#!/bin/sh\nmkdir example-bucket/code && cp pipeline_conf.yml example-bucket/code\n"
GCLOUD = '#!/bin/sh\necho "$1" >>/gcs/example-bucket/gcloud\n'
DIFFUSION = """
Path(options["--output_storage"]).mkdir()
Path(options["--output_storage"], "lora").write_text(os.environ["CLOUD_ML_PROJECT_ID"])
"""


def test_stable_diffusion(old_sdk, cogway):
    settings = (SOURCES / "pipeline_conf.yml").read_text()
    cogway.write("pipeline_conf.yml", settings.replace("buildImage: False", "buildImage: True"))
    cogway.write("bin/gsutil", GSUTIL).chmod(0o755)
    folder, mapping = bucket(cogway, "example-bucket")
    images = (
        image(cogway, "example/sd-training", {"entrypoint": DIFFUSION}),
        image(cogway, "google/cloud-sdk", {"bin/gcloud": GCLOUD}, old_sdk),
    )
    script = old_sdk / "bin/python", SOURCES / "stable_diffusion_pipeline.py"
    path = {"PATH": f"{cogway.folder}/bin:{os.environ['PATH']}"}
    cogway("exec", "--fit", mapping, *images, "--", *script, env=path)
    assert (folder / "gcloud").read_text().split() == ["services", "config", "builds"]
    assert (folder / "kohya_output/lora").read_text() == "example-project"
