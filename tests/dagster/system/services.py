"""Starts `birdint ui` or `birdint cluster` on loopback, and queries its GraphQL API."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from birdint_dagster.cli.servers import require_free_port, run_process
from birdint_models.errors import InputError

BIRDINT_EXECUTABLE = Path(sys.executable).with_name("birdint")
REPOSITORY_SELECTOR = {
    "repositoryLocationName": "birdint_dagster.definitions",
    "repositoryName": "__repository__",
}


def wait_until(condition, timeout_seconds=900):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(1)
    return result


def find_consecutive_free_ports():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        with suppress(InputError):
            require_free_port(port + 1)
            require_free_port(port + 2)
            return port


@dataclass
class Service:
    url: str
    process: subprocess.Popen
    log_path: Path

    def execute_query(self, query, **variables):
        assert self.process.poll() is None, self.log_path.read_text()
        body = {"query": query, "variables": variables}
        response = httpx.post(f"{self.url}/graphql", json=body, timeout=120, trust_env=False).json()
        assert "errors" not in response, response
        return next(iter(response["data"].values()))

    def list_assets(self):
        with suppress(httpx.TransportError):
            return self.execute_query("{ assetNodes { id } }")

    def list_runs(self):
        """Return the job, species and status of each run, oldest first."""
        query = "{ runsOrError { ... on Runs { results { jobName status tags { key value } } } } }"
        return [
            (
                run["jobName"],
                {tag["key"]: tag["value"] for tag in run["tags"]}.get("dagster/partition"),
                run["status"],
            )
            for run in reversed(self.execute_query(query)["results"])
        ]

    def wait_for_publication(self, start_index):
        """Wait for a successful publishing run, then return the runs from `start_index` on."""
        wait_until(
            lambda: self.list_runs()[start_index:][-1:] == [("publish_results", None, "SUCCESS")]
        )
        return self.list_runs()[start_index:]

    def start_sensor(self, name):
        query = "mutation($s: SensorSelector!) { startSensor(sensorSelector: $s) { __typename } }"
        selector = REPOSITORY_SELECTOR | {"sensorName": name}
        assert self.execute_query(query, s=selector) == {"__typename": "Sensor"}


@contextmanager
def run_service(command, directory, executable=BIRDINT_EXECUTABLE):
    port, log_path = find_consecutive_free_ports(), directory / "service.log"
    arguments = [executable, command, "--port", str(port)]
    with (
        log_path.open("w") as log_file,
        run_process(
            arguments, cwd=directory, stdout=log_file, stderr=log_file, timeout_seconds=90
        ) as process,
    ):
        service = Service(f"http://127.0.0.1:{port}", process, log_path)
        wait_until(service.list_assets)
        yield service
