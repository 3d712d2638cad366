"""The manifests, against a real API server. It checks them, but runs no pod."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from trio_agent.graph import Graph

MANIFESTS = Path(__file__).parents[2] / "deploy" / "kubernetes"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def etcd_flags(folder, port):
    clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    return [
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
        "--unsafe-no-fsync",
    ]


def apiserver_flags(folder, port, etcd_port):
    return [
        f"--etcd-servers=http://127.0.0.1:{etcd_port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={folder}/certs",
        f"--token-auth-file={folder}/tokens.csv",
        f"--service-account-key-file={folder}/key.pem",
        f"--service-account-signing-key-file={folder}/key.pem",
        "--service-account-issuer=https://127.0.0.1",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]


@pytest.fixture
def kubectl(system_program, tmp_path):
    etcd, apiserver, client = map(system_program, ["etcd", "kube-apiserver", "kubectl"])
    subprocess.run([system_program("openssl"), "genrsa", "-out", tmp_path / "key.pem"], check=True)
    (tmp_path / "tokens.csv").write_text("test-token,admin,1,system:masters\n")
    (tmp_path / "config").touch()
    port, etcd_port = free_port(), free_port()

    def run(*arguments):
        flags = [f"--server=https://127.0.0.1:{port}", "--token=test-token"]
        flags += [f"--kubeconfig={tmp_path}/config", f"--cache-dir={tmp_path}/cache"]
        command = [client, *flags, "--insecure-skip-tls-verify", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    with ExitStack() as stack, (tmp_path / "log").open("w") as log:
        for command in (
            [etcd, *etcd_flags(tmp_path, etcd_port)],
            [apiserver, *apiserver_flags(tmp_path, port, etcd_port)],
        ):
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=log)).kill)
        deadline = time.monotonic() + 120
        while run("get", "--raw", "/readyz").returncode:
            assert time.monotonic() < deadline, (tmp_path / "log").read_text()[-3000:]
            time.sleep(0.5)
        yield run


def test_an_api_server_takes_the_manifests_and_refuses_a_misspelt_one(kubectl, tmp_path):
    policy = "pod-security.kubernetes.io/warn=restricted"
    assert kubectl("label", "namespace", "default", policy).returncode == 0
    strictly = ["apply", "--validate=strict", "--warnings-as-errors", "-o", "json", "-k"]
    applied = kubectl(*strictly, MANIFESTS)
    assert applied.returncode == 0, applied.stderr

    objects = {each["kind"]: each for each in json.loads(applied.stdout)["items"]}
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    [worker] = pod["containers"]
    drain = float(worker["args"][worker["args"].index("--drain-timeout") + 1])
    pause = worker["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert pod["terminationGracePeriodSeconds"] > pause + drain + 30
    assert worker["readinessProbe"]["httpGet"]["path"] == "/readyz"
    assert pod["volumes"][0]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    target = objects["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert target["name"] == objects[target["kind"]]["metadata"]["name"]

    broken = shutil.copytree(MANIFESTS, tmp_path / "broken") / "deployment.yaml"
    broken.write_text(broken.read_text().replace("readinessProbe", "readynessProbe"))
    refused = kubectl(*strictly, broken.parent)
    assert refused.returncode and "readynessProbe" in refused.stderr


def test_the_deployed_graph_loads():
    assert Graph.load(MANIFESTS / "graph.toml").make_agent().greeting
