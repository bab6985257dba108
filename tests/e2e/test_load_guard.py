"""Loading a `.py` pipeline submits and uploads nothing. All servers are mocks on loopback."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
from google_sdks import current_sdk, unshare

PIPELINE = """
from kfp import dsl

@dsl.container_component
def train(text: str, out: dsl.OutputPath(str)):
    return dsl.ContainerSpec("alpine", ["sh", "-c", 'printf %s "$0" >"$1"'], [text, out])

@dsl.pipeline
def training() -> str:
    return train(text=globals().get("TEXT", "trained")).output
"""
V1_PIPELINE = """
from kfp import dsl

@dsl.pipeline(name="training")
def training():
    dsl.ContainerOp(name="train", image="alpine", command=["echo", TEXT])
"""
# It starts its interpreter as the Cloud SDK's launchers do.
LAUNCHER = '#!/bin/sh\nexec "${CLOUDSDK_PYTHON:-python3}" -S "${0%%/*}/%s" "$@"\n'
RECORDER = """
import sys
print(*sys.argv[1:], file=open({calls!r}, "a"))
print("real output")
"""


class RecordingHandler(BaseHTTPRequestHandler):
    def respond(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path.partition('?')[0]}")
        body = json.dumps({"name": "stored", "display_name": "stored", "size": "1"}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_arguments):
        pass


@pytest.fixture(autouse=True)
def without_credentials(cogway):
    cogway.env |= {
        "NO_GCE_CHECK": "true",
        "DO_NOT_TRACK": "1",
        "GOOGLE_APPLICATION_CREDENTIALS": None,
        "KUBECONFIG": os.devnull,
        "CLOUDSDK_CONFIG": cogway.root / "gcloud",
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
    }


@pytest.fixture
def server(cogway):
    with ThreadingHTTPServer(("127.0.0.1", 0), RecordingHandler) as mock:
        mock.requests = []
        threading.Thread(target=mock.serve_forever, args=(0.05,), daemon=True).start()
        address = f"http://127.0.0.1:{mock.server_port}"
        cogway.env |= {"SERVER": address, "STORAGE_EMULATOR_HOST": address}
        yield mock
        mock.shutdown()


@pytest.fixture
def grpc_methods(cogway):
    """The names of the methods that a gRPC server at $GRPC_SERVER is asked for."""
    methods = []

    class Recorder(grpc.GenericRpcHandler):
        def service(self, details):
            methods.append(details.method.rpartition("/")[2])
            return grpc.unary_unary_rpc_method_handler(lambda _request, _context: b"")

    mock = grpc.server(ThreadPoolExecutor(1), handlers=[Recorder()])
    cogway.env["GRPC_SERVER"] = f"127.0.0.1:{mock.add_insecure_port('127.0.0.1:0')}"
    mock.start()
    yield methods
    mock.stop(None)


@pytest.fixture
def cloud_calls(cogway):
    """A file with the arguments of each command that reached a mock Cloud SDK."""
    calls = cogway.write("calls", "")
    for name, script in [("gsutil", "bootstrapping/gsutil.py"), ("gcloud", "../lib/gcloud.py")]:
        cogway.write(f"cloud sdk/bin/{name}", LAUNCHER % script).chmod(0o755)
        cogway.write(f"cloud sdk/bin/{script}", RECORDER.format(calls=str(calls)))
    cogway.write("other/gsutil", f'#!/bin/sh\necho "$@" >>{calls}\n').chmod(0o755)
    cogway.env["PATH"] = f"{cogway.folder}/cloud sdk/bin:{os.environ['PATH']}"
    return calls


def get_writes(server):
    return [request for request in server.requests if not request.startswith("GET")]


def write_script(cogway, *parts):
    return cogway.write("p.py", "import kfp, os, subprocess, sys\n" + "\n".join(parts))


def test_loading_stops_at_the_submission_and_run_trains_once(cogway, server):
    script = write_script(
        cogway,
        'client = kfp.Client(host=os.environ["SERVER"])',
        'experiment = client.create_experiment("first")',
        'print("experiment", experiment.experiment_id)',
        PIPELINE,
        "run = client.create_run_from_pipeline_func(training, experiment_id=experiment.id)",
        'open("after", "w")',
    )
    assert "skipped Client.create_run_from_pipeline_func" in cogway.check(script).stderr
    assert cogway.run(script).outputs == {"Output": "trained"}
    assert server.requests == []
    assert not (cogway.folder / "after").exists()


def test_a_pipeline_that_is_defined_after_a_submission_loads(cogway, server):
    script = write_script(
        cogway,
        PIPELINE,
        'client = kfp.Client(host=os.environ["SERVER"])',
        "client.create_run_from_pipeline_func(training).wait_for_run_completion()",
        'client._run_api.run_service_create_run({"display_name": "direct"})',
        'TEXT = client.get_pipeline("1").display_name',
        "@dsl.pipeline\ndef second() -> str:\n    return train(text=TEXT).output",
    )
    assert cogway.run(f"{script}:second").outputs == {"Output": "stored"}
    assert get_writes(server) == []


@pytest.mark.usefixtures("shared_environments")
def test_the_v1_client_submits_nothing(cogway, server):
    script = write_script(
        cogway,
        V1_PIPELINE,
        'client = kfp.Client(host=os.environ["SERVER"])',
        'client.create_experiment("first")',
        'client.runs.create_run({"name": "direct"})',
        'TEXT = client.get_pipeline("1").name',
        "client.create_run_from_pipeline_func(training, {})",
    )
    cogway.run(script)
    assert cogway.logs("train") == "stored\n"
    assert get_writes(server) == []


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("while run.state != 'DONE': pass", ["p.py:3", "Client.run_pipeline", "__main__"]),
        ("TEXT = f'model of {run.run_id}'", ["p.py", "Client.run_pipeline", "parameter"]),
        ("TEXT = os.popen('gcloud builds submit').read()", ["gcloud builds submit"]),
    ],
)
def test_a_pipeline_that_needs_a_skipped_result_is_rejected(cogway, server, code, expected):
    submission = 'run = kfp.Client(host=os.environ["SERVER"]).run_pipeline("1", "job")'
    [error] = cogway.check(write_script(cogway, submission, code, PIPELINE), status=2).errors
    assert [text for text in expected if text not in error["message"]] == [], error


def test_an_error_in_a_definition_after_a_skipped_call_is_reported(cogway, cloud_calls):
    broken = "@dsl.pipeline\ndef second():\n    train(text=3)"
    script = write_script(cogway, PIPELINE, "os.system('gsutil rm gs://b/x')", broken)
    [error] = cogway.check(script, status=2).errors
    assert "train(text=3)" in error["message"]


def test_no_way_of_starting_a_cloud_command_writes(cogway, cloud_calls):
    cogway.write("upload.sh", '"$PWD/cloud sdk/bin/gsutil" cp a gs://b\ngcloud builds submit\n')
    cogway.write("upload.py", "import os\nos.system('other/gsutil cp a gs://b')\n")
    commands = """
other = os.path.abspath("other/gsutil")
copy = ["cp", "a", "gs://b"]
assert os.system("gsutil -m cp -r * gs://b/code") == 0
assert os.system(f"true && {other} cp a gs://b") == 0
assert os.system("env -i PATH=other gsutil cp a gs://b") == 0
assert os.spawnv(os.P_WAIT, other, [other, *copy]) == 0
assert os.waitpid(os.posix_spawnp("gsutil", ["gsutil", *copy], os.environ), 0)[1] == 0
subprocess.check_call("echo data | gsutil cp - gs://b/x", shell=True)
subprocess.check_call([other, *copy], env={})
subprocess.check_call(["./gsutil", *copy], cwd="other")
subprocess.check_call(["gsutil", *copy], env={"PATH": "other"})
subprocess.check_call(["env", "-i", "PATH=other", "gsutil", *copy])
subprocess.check_call(["bash", "-c", "'cloud sdk/bin/gcloud' ai custom-jobs create"], env={})
subprocess.check_call(["sh", "-e", "upload.sh"])
subprocess.check_call([sys.executable, "upload.py"])
"""
    result = cogway.check(write_script(cogway, commands, PIPELINE))
    assert cloud_calls.read_text() == ""
    assert "skipped `gcloud ai custom-jobs create`" in result.stderr


def test_only_cloud_commands_that_read_are_run(cogway, cloud_calls):
    reads = [
        "gcloud config get-value project",
        "gcloud --project create ai models list --region us",
        "gcloud storage cp gs://b/config.yaml . --project lab",
        "gcloud auth print-access-token",
        "gsutil -o GSUtil:x=1 cat gs://b/x",
        "gsutil -m cp -r gs://b/x gs://b/y local",
        "gsutil acl get gs://b",
        "gsutil --version",
    ]
    writes = [
        "gcloud config set project list",
        "gcloud --project list builds submit",
        "gcloud ai custom-jobs create --display-name list",
        "gcloud storage cp gs://b/x gs://b/y --content-type text",
        "gsutil cp gs://b/x gs://b/y",
        "gsutil rsync -r . gs://b",
        "gsutil mv gs://b/x .",
        "gsutil mb ls",
        "gsutil acl set list gs://b",
    ]
    script = write_script(
        cogway,
        f"for command in {reads + writes}: subprocess.check_call(command.split())",
        "TEXT = subprocess.check_output('gsutil ls', shell=True, text=True).strip()",
        PIPELINE,
    )
    assert cogway.run(script).outputs == {"Output": "real output"}
    expected = [command.partition(" ")[2] for command in reads]
    assert cloud_calls.read_text().splitlines() == [*expected, "ls"]


@pytest.mark.skipif(not shutil.which("gcloud"), reason="needs the Cloud SDK")
def test_the_real_cloud_sdk_is_guarded_inside_a_shell_script(cogway):
    directory = os.path.dirname(shutil.which("gcloud"))
    cogway.write(
        "upload.sh",
        f"{directory}/gsutil cp p.py copy\n{directory}/gcloud config set project changed\n"
        f"{directory}/gcloud config get-value project >project\n",
    )
    cogway.command[:0] = unshare()
    script = write_script(cogway, "subprocess.check_call(['sh', '-e', 'upload.sh'])", PIPELINE)
    cogway.check(script, env={"CLOUDSDK_CORE_PROJECT": "lab"})
    assert not (cogway.folder / "copy").exists()
    assert "changed" not in "".join(p.read_text() for p in cogway.root.glob("gcloud/*/config_*"))
    assert (cogway.folder / "project").read_text() == "lab\n"


def test_commands_are_guarded_where_the_temporary_directory_is_noexec(cogway, cloud_calls):
    (cogway.root / "tmp").mkdir()
    mount = 'mount -t tmpfs -o noexec none "$TMPDIR" && exec "$@"'
    script = write_script(cogway, "os.system('gsutil cp a gs://b; gsutil ls')", PIPELINE)
    cogway.env |= {"TMPDIR": cogway.root / "tmp", "XDG_RUNTIME_DIR": cogway.root}
    cogway.command[:0] = [*unshare(), "--mount", "sh", "-c", mount, "sh"]
    cogway.check(script)
    assert cloud_calls.read_text() == "ls\n"


def test_a_python_child_submits_nothing(cogway, server):
    cogway.write(
        "submit.py",
        "import kfp, os\nkfp.Client(host=os.environ['SERVER']).create_experiment('child')",
    )
    script = write_script(cogway, "subprocess.check_call([sys.executable, 'submit.py'])", PIPELINE)
    assert "skipped Client.create_experiment" in cogway.check(script).stderr
    assert server.requests == []


def test_the_pipeline_sees_the_callers_environment(cogway):
    script = write_script(cogway, "os.system('true')", "TEXT = os.environ['PATH']", PIPELINE)
    assert cogway.run(script).outputs == {"Output": os.environ["PATH"]}


def test_only_http_requests_that_write_to_kfp_or_google_are_skipped(cogway, server):
    requests = """
import requests, urllib.request
server = os.environ["SERVER"]
requests.post(server + "/login").raise_for_status()
requests.post(server + "/v1/projects/p/locations/l/models/1:getIamPolicy")
requests.post(server + "/apis/v2beta1/runs").raise_for_status()
requests.post(server + "/v1/projects/p/locations/l/customJobs")
"""
    last = "urllib.request.urlopen(server + '/upload/storage/v1/b/b/o', b'data')"
    cogway.check(write_script(cogway, requests, PIPELINE, last))
    assert server.requests == [
        "POST /login",
        "POST /v1/projects/p/locations/l/models/1:getIamPolicy",
    ]


GOOGLE_CALLS = """
import asyncio, gcsfs, grpc, httpx
from google.auth.credentials import AnonymousCredentials
from google.cloud import aiplatform, aiplatform_v1, storage
from google.cloud.aiplatform_v1.services.job_service import transports
from google.cloud.storage import transfer_manager

server, credentials = os.environ["SERVER"], AnonymousCredentials()
client = storage.Client("lab", credentials)
bucket = client.bucket("b")
bucket.create()
bucket.blob("a").upload_from_filename("p.py")
bucket.blob("a").upload_from_string("text")
with bucket.blob("a").open("w") as file:
    file.write("text")
bucket.copy_blob(bucket.blob("a"), bucket, "copy")
bucket.blob("a").delete()
transfer_manager.upload_many_from_filenames(bucket, ["p.py"], max_workers=1)
TEXT = f"size {bucket.get_blob('a').size}"

files = gcsfs.GCSFileSystem(token="anon", endpoint_url=server)
files.put_file("p.py", "b/a")
files.pipe("b/a", b"text")
with files.open("b/a", "w") as file:
    file.write("text")
files.rm("b/a")

parent = "projects/lab/locations/us-central1"
channel = grpc.insecure_channel(os.environ["GRPC_SERVER"])
jobs = aiplatform_v1.JobServiceClient(transport=transports.JobServiceGrpcTransport(channel=channel))
jobs.create_custom_job(parent=parent, custom_job={"display_name": "job"})
jobs.get_custom_job(name=parent + "/customJobs/1")

async def submit():
    channel = grpc.aio.insecure_channel(os.environ["GRPC_SERVER"])
    transport = transports.JobServiceGrpcAsyncIOTransport(channel=channel)
    await aiplatform_v1.JobServiceAsyncClient(transport=transport).create_custom_job(parent=parent)

asyncio.run(submit())
httpx.post(f"{server}/v1/{parent}/tuningJobs")
aiplatform.PipelineJob("early", "absent.json").submit()
"""
REST_SUBMISSION = """
jobs = aiplatform_v1.JobServiceClient(
    credentials=credentials, transport="rest", client_options={"api_endpoint": server}
)
jobs.create_custom_job(parent=parent, custom_job={"display_name": "job"})
"""


def test_googles_libraries_only_read(cogway, server, grpc_methods):
    script = write_script(cogway, GOOGLE_CALLS, PIPELINE, REST_SUBMISSION)
    environment = {
        "PATH": f"{current_sdk()}/bin:{os.environ['PATH']}",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    }
    result = cogway.run(script, env=environment)
    assert result.outputs == {"Output": "size 1"}
    assert "skipped a POST request to 127.0.0.1" in result.stderr
    assert get_writes(server) == []
    assert grpc_methods == ["GetCustomJob"]
