"""What `make wheel` and `make deb` left in build/dist, and pip's build from source."""

import os
import re
import shutil
import ssl
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from api import Server
from harness import REPO

GLIBC = re.compile(r"lib(c|m|dl|rt|pthread|resolv)\.so")
PIP = [sys.executable, "-m", "pip"]


def output_of(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def built(pattern):
    (path,) = (REPO / "build/dist").glob(pattern)
    return path


def assert_carries_its_libraries(program, prefix):
    assert program.read_bytes()[:4] == b"\x7fELF"
    # As under conda, whose libraries have the same names.
    others = {"LD_LIBRARY_PATH": f"/usr/lib/{os.uname().machine}-linux-gnu"}
    listing = output_of("ldd", program.resolve(), env=os.environ | others)
    libraries = dict(re.findall(r"(\S+) => (.*) \(", listing))
    assert "libcurl.so.4" in libraries
    for name, path in libraries.items():
        assert Path(path).resolve().is_relative_to(prefix) != bool(GLIBC.match(name)), path
    assert output_of(program, "--version") == f"cogway {built('*.whl').name.split('-')[1]}\n"


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    """The environment of `uv tool install`. As with pipx, only a link to the program is on PATH."""
    root = tmp_path_factory.mktemp("a tool")
    places = {"UV_TOOL_DIR": str(root), "UV_TOOL_BIN_DIR": str(root / "bin")}
    output_of("uv", "tool", "install", built("*.whl"), env=os.environ | places)
    return root / "cogway"


@pytest.fixture
def installed(cogway, tool):
    cogway.command = [str(tool.parent / "bin/cogway")]
    return cogway


def test_the_wheel_works_as_a_tool(tool):
    assert_carries_its_libraries(tool.parent / "bin/cogway", tool)


@pytest.mark.parametrize("scheme", ["venv", "user"])
def test_pip_installs_and_removes_the_wheel(tmp_path, scheme):
    if scheme == "venv":
        output_of(sys.executable, "-m", "venv", "--without-pip", tmp_path)
        pip, options = [*PIP, "--python", tmp_path / "bin/python"], []
    else:
        pip, options = [*PIP, "--python", sys._base_executable], ["--user"]
    env = os.environ | {"PYTHONUSERBASE": str(tmp_path), "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    # Lest a Cogway of the system's be replaced.
    options += ["--ignore-installed", "--no-deps", "--no-index"]
    output_of(*pip, "install", *options, built("*.whl"), env=env)
    assert_carries_its_libraries(tmp_path / "bin/cogway", tmp_path)
    output_of(*pip, "uninstall", "--yes", "cogway", env=env)
    assert not list(tmp_path.glob("**/*cogway*/*"))


def test_its_tag_covers_every_file(tool):
    tag = re.search(r"-py3-none-manylinux_2_(\d+)_", built("*.whl").name)
    headers = output_of("objdump", "-p", tool / "bin/cogway", *(tool / "lib/cogway").iterdir())
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= int(tag[1]) == 28


def test_wheel_contains_no_path_of_the_build_machine(tool):
    for path in (tool / "bin/cogway", *(tool / "lib/cogway").iterdir()):
        assert bytes(REPO / ".toolchain") not in path.read_bytes(), path


def test_it_holds_the_licences():
    names = zipfile.ZipFile(built("*.whl")).namelist()
    licences = {name.split("/licenses/")[1] for name in names if "/licenses/" in name}
    wanted = ["LICENSE", "page/react", "debian/libsodium-dev", "debian/libcli11-dev"]
    assert licences >= {
        *wanted,
        "conda-forge/libcurl/COPYING",
        "debian/SOURCES",
        "debian/common-licenses/LGPL-2.1",
    }


def test_it_runs_a_python_step_with_its_own_uv(installed, tool):
    installed.write(
        "p.py",
        """from kfp import dsl

@dsl.component(base_image="python:3")
def surroundings() -> str:
    import os
    return str(os.environ) + open("/proc/self/maps").read()
""",
    )
    folders = os.environ["PATH"].split(":")
    installed.env["PATH"] = ":".join(f for f in folders if not Path(f, "uv").exists())
    result = installed.run("p.py", runtime=None, env={"LD_LIBRARY_PATH": None})
    assert "installing uv" not in result.stderr
    assert "LD_LIBRARY_PATH" not in result.outputs["Output"]
    assert str(tool) not in result.outputs["Output"]


def test_it_holds_the_examples_and_the_page(installed):
    installed("init", "digits")
    written = installed.folder / "digits/pipeline.py"
    assert written.read_text() == (REPO / "examples/digits/pipeline.py").read_text()
    page = Server(installed).open("GET", "/page/main.js").read()
    assert page == (REPO / "build/page/main.js").read_bytes()


@pytest.mark.parametrize("bundle", ["pki/tls/certs/ca-bundle.crt", "ssl/ca-bundle.pem", "unknown"])
def test_it_finds_the_certificates_of_other_systems(installed, bundle):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    output_of("openssl", *request.split(), *files.split(), cwd=installed.folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(installed.folder / "cert.pem", installed.folder / "key.pem")
    asked = []

    class Refuser(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(401)

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Refuser) as cluster:
        cluster.socket = tls.wrap_socket(cluster.socket, server_side=True)
        threading.Thread(target=cluster.serve_forever, args=[0.05], daemon=True).start()
        kubeconfig = installed.write(
            "kubeconfig",
            f"""
            current-context: c
            contexts: [{{name: c, context: {{cluster: c, user: u}}}}]
            clusters: [{{name: c, cluster: {{server: "https://127.0.0.1:{cluster.server_port}"}}}}]
            users: [{{name: u, user: {{token: none}}}}]
            """,
        )
        other_etc = ["--tmpfs", "/etc", "--ro-bind", "cert.pem", f"/etc/{bundle}"]
        installed.command[:0] = [shutil.which("bwrap"), "--dev-bind", "/", "/", *other_etc]
        env = {"KUBECONFIG": kubeconfig, "SSL_CERT_FILE": None, "PATH": installed.folder}
        installed("doctor", "--target", "kubernetes", status=2, env=env)
        cluster.shutdown()
    assert bool(asked) == (bundle != "unknown")


def test_the_deb_names_its_libraries_and_has_the_completions(tmp_path):
    depends = output_of("dpkg-deb", "--field", built("*.deb"), "Depends")
    for package in ("libsqlite3-0", "libcurl4", "bubblewrap", "python3-venv", "ca-certificates"):
        assert package in depends
    output_of("dpkg-deb", "--extract", built("*.deb"), tmp_path)
    program = tmp_path / "usr/bin/cogway"
    assert "PATH" not in output_of("readelf", "--dynamic", program)
    for shell, file in [
        ("bash", "bash-completion/completions/cogway"),
        ("zsh", "zsh/vendor-completions/_cogway"),
        ("fish", "fish/vendor_completions.d/cogway.fish"),
    ]:
        assert (tmp_path / "usr/share" / file).read_text() == output_of(
            program, "completion", shell
        )


def test_a_build_names_all_that_it_lacks_in_one_command(tmp_path):
    blind = [f"CMAKE_FIND_ROOT_PATH={tmp_path}", "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    blind += ["CMAKE_FIND_ROOT_PATH_MODE_PROGRAM=ONLY"]
    options = [f"-Ccmake.define.{each}" for each in blind]
    env = os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path)}
    said = output_of(*PIP, "wheel", "--no-deps", *options, REPO, status=1, cwd=tmp_path, env=env)
    (command,) = re.findall("sudo apt-get install .*", said)
    assert {"libyaml-dev", "libcurl4-openssl-dev"} <= set(command.split())
    assert "GCC 16 and Node.js 26" in " ".join(said.split())


@pytest.mark.skipif(not os.environ.get("COGWAY_SLOW"), reason="a whole build: set COGWAY_SLOW=1")
@pytest.mark.timeout(3600)
def test_pip_builds_the_last_commit(tmp_path):
    output_of(sys.executable, "-m", "venv", tmp_path)
    output_of(tmp_path / "bin/pip", "install", f"git+file://{REPO}")
    assert "digits" in output_of(tmp_path / "bin/cogway", "init")
