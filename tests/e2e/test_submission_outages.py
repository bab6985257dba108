"""An outage during submission is retried. The clusters are mocks, and the bucket is on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import shell, wait_until
from kfp import dsl
from kfp.dsl import Dataset, Input, Output, OutputPath
from stage import history

SSH = """#!/bin/sh
if [ -e {root}/ssh_down ]; then
  touch {root}/ssh_down_seen; echo "connect to host login: Connection refused" >&2; exit 255
fi
for script; do :; done
case $script in *tar\\ -x*) if [ -e {root}/broken_upload ]; then
  echo "client_loop: send disconnect: Broken pipe" >&2; exit 255
fi;; esac
if [ -e {root}/full_disk ]; then echo "No space left on device" >&2; exit 1; fi
exec sh -c "$script"
"""
SLURM_COMMANDS = {
    "sinfo": """if [ -e {root}/slurm_down ]; then
  touch {root}/slurm_down_seen; echo "Unable to contact slurm controller" >&2; exit 1
fi
echo '1|4|8000|(null)'""",
    "squeue": "true",
    "sbatch": """[ "$1" = --test-only ] && exit
for script; do :; done
echo job >>{root}/jobs; sh "$script" </dev/null >/dev/null 2>&1; echo 1""",
}
WAIT_FOR_OUTAGE = 'touch "$root/prepared"; until [ -e "$root/continue" ]; do sleep 0.05; done'
prepare = shell(
    "prepare",
    WAIT_FOR_OUTAGE + '; echo 7 >"$data"',
    root=str,
    data=Output[Dataset],
)
# Its first attempt fails, so it needs its one retry.
train = shell(
    "train",
    '[ "$COGWAY_ATTEMPT" != 1 ] && cat "$data" >"$score"',
    data=Input[Dataset],
    score=OutputPath(int),
)


@dsl.pipeline
def training(root: str) -> int:
    return train(data=prepare(root=root).output).set_retry(1, backoff_duration="0s").output


def configure_cluster(cogway, **settings):
    rules = [{"step": "train", "target": "cluster"}]
    cogway.write("cogway.yaml", json.dumps({"rules": rules, "targets": {"cluster": settings}}))


def start_run_with_outage(cogway, start_outage, pipeline=training):
    driver = cogway.start_run(pipeline, "-p", f"root={cogway.root}")
    wait_until(lambda: (cogway.root / "prepared").exists() or driver.process.poll() is not None)
    assert driver.process.poll() is None, driver.stdout
    start_outage()
    (cogway.root / "continue").touch()
    return driver


def wait_for_retry(cogway, driver):
    def is_held():
        assert driver.process.poll() is None, driver.stdout
        return "will be retried" in json.dumps(cogway.show().steps.get("train"))

    wait_until(is_held, "the held submission")
    assert cogway.show().states["train"] == "PENDING"


@pytest.fixture
def ssh_cluster(cogway):
    """The agent runs on this machine, and sbatch runs each job at once."""
    cogway.write("bin/ssh", SSH.format(root=cogway.root)).chmod(0o755)
    for name, script in SLURM_COMMANDS.items():
        cogway.write(f"bin/{name}", "#!/bin/sh\n" + script.format(root=cogway.root)).chmod(0o755)
    cogway.env |= {"PATH": f"{cogway.folder}/bin:{os.environ['PATH']}", "HOME": cogway.root}
    configure_cluster(
        cogway,
        kind="slurm",
        ssh="login",
        folder=str(cogway.root / "remote"),
        setup=f"PATH={cogway.folder}/bin:$PATH; echo $$ >{cogway.root}/agent_pid",
        fit=True,
    )
    return cogway.root / "broken_upload"


def test_a_broken_ssh_upload_is_retried_and_the_step_keeps_its_retries(cogway, ssh_cluster):
    driver = start_run_with_outage(cogway, ssh_cluster.touch)
    wait_for_retry(cogway, driver)
    ssh_cluster.unlink()
    assert driver.wait().outputs == {"Output": 7}
    assert history(cogway, "train") == ["failed", "succeeded"]
    assert (cogway.root / "jobs").read_text() == "job\n" * 2


def test_an_unreachable_login_node_and_controller_are_retried(cogway, ssh_cluster):
    driver = start_run_with_outage(cogway, ssh_cluster.touch)
    wait_for_retry(cogway, driver)
    outages = [cogway.root / "ssh_down", cogway.root / "slurm_down"]
    for outage in outages:
        outage.touch()
    os.kill(int((cogway.root / "agent_pid").read_text()), signal.SIGKILL)
    for outage in outages:
        wait_until(outage.with_name(outage.name + "_seen").exists, outage.name)
        ssh_cluster.unlink(missing_ok=True)
        outage.unlink()
    assert driver.wait().outputs == {"Output": 7}
    assert history(cogway, "train") == ["failed", "succeeded"]


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_run_that_stops_during_the_outage_resumes(cogway, ssh_cluster, stop, status):
    driver = start_run_with_outage(cogway, ssh_cluster.touch)
    wait_for_retry(cogway, driver)
    driver.send(stop)
    driver.wait(status)
    assert not (cogway.root / "jobs").exists()
    ssh_cluster.unlink()
    assert cogway("resume", "last", "--json").outputs == {"Output": 7}


@pytest.mark.parametrize("follows_outage", [False, True])
def test_a_permanent_error_fails_the_step(cogway, ssh_cluster, follows_outage):
    full_disk = cogway.root / "full_disk"
    driver = start_run_with_outage(cogway, (ssh_cluster if follows_outage else full_disk).touch)
    if follows_outage:
        wait_for_retry(cogway, driver)
        ssh_cluster.rename(full_disk)
    assert "No space left" in json.dumps(driver.wait(1).step("train"))
    assert len(history(cogway, "train")) == 1


class VertexHandler(BaseHTTPRequestHandler):
    """Lists no jobs, and rejects each new one, which ends the run."""

    def do_GET(self, status=200, body=b"{}"):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET(400, b"the job has arrived")

    def log_message(self, *_arguments):
        pass


class BucketServer:
    def __init__(self, directory):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.directory = directory
        self.start()

    def start(self):
        address = f"--addr=127.0.0.1:{self.port}"
        self.process = subprocess.Popen(
            ["rclone", "serve", "webdav", "-q", address, self.directory]
        )
        wait_until(self.is_listening, "the bucket's server")

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def vertex_bucket(cogway):
    (cogway.root / "buckets/team").mkdir(parents=True)
    bucket = BucketServer(cogway.root / "buckets")
    cogway.env |= {
        "COGWAY_TOKEN": "unused",
        "HOME": cogway.root,
        "GOOGLE_APPLICATION_CREDENTIALS": None,
        "RCLONE_CONFIG": cogway.write(
            "rclone.conf", f"[gs]\ntype = webdav\nurl = http://127.0.0.1:{bucket.port}\n"
        ),
        "RCLONE_RETRIES": "1",
        "RCLONE_LOW_LEVEL_RETRIES": "1",
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), VertexHandler) as api:
        threading.Thread(target=api.serve_forever, args=(0.05,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{api.server_port}"
        configure_cluster(cogway, kind="vertex", project="lab", endpoint=endpoint, root="gs://team")
        yield bucket
        api.shutdown()
    bucket.stop()


@pytest.mark.skipif(not shutil.which("rclone"), reason="needs rclone")
def test_a_failed_bucket_upload_is_retried(cogway, vertex_bucket):
    wait = shell("wait", WAIT_FOR_OUTAGE, root=str)

    @dsl.pipeline
    def pipeline(root: str):
        shell("train", "true", image="localhost/train")().after(wait(root=root))

    driver = start_run_with_outage(cogway, vertex_bucket.stop, pipeline)
    wait_for_retry(cogway, driver)
    vertex_bucket.start()
    assert "the job has arrived" in json.dumps(driver.wait(1).step("train"))
    assert len(history(cogway, "train")) == 1
