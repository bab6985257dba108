"""Endpoints whose replicas are containers."""

import threading
from concurrent.futures import ThreadPoolExecutor

from api import Server
from harness import REPO

PROGRAM = REPO / "tests" / "e2e" / "model_server.py"


def test_a_rollout_between_containers_drops_no_request(cogway, stage, engine):
    stage.configure(containers={"engine": engine.name, "arguments": ["--network", "host"]})
    server = Server(cogway)

    def deploy(word):
        folder = cogway.write(f"{word}/word", word).parent
        serving = ["--serving-image", engine.image, "--", "python3", "-c", PROGRAM.read_text()]
        cogway("model", "register", "m", "--uri", folder, *serving)
        cogway("endpoint", "deploy", "e", "m")

    def ask():
        return server("POST", "/endpoints/e", {"instances": [1]})["predictions"][0]

    def load():
        while not is_over.wait(0.01):
            ask()

    deploy("old")
    assert ask() == "old"
    is_over = threading.Event()
    with ThreadPoolExecutor() as pool:
        requests = pool.submit(load)
        try:
            deploy("new")
        finally:
            is_over.set()
        requests.result()
    assert ask() == "new"
    cogway("endpoint", "delete", "e")
    assert engine.containers() == []


def test_a_container_with_its_own_network_and_user_needs_no_published_port(cogway, stage, engine):
    server = Server(cogway)
    image = engine.derive("localhost/unprivileged-server", "USER 1234")
    folder = cogway.write("model/word", "isolated").parent
    serving = ["--serving-image", image, "--", "python3", "-c", PROGRAM.read_text()]
    cogway("model", "register", "m", "--uri", folder, *serving)
    cogway("endpoint", "deploy", "e", "m", "--wait", "60s")
    assert server("POST", "/endpoints/e", {"instances": [1]})["predictions"] == ["isolated"]
    cogway("endpoint", "delete", "e")
