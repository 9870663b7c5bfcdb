"""Runs a project's Redis and Postgres servers, on loopback and with password authentication."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from birdint_dagster.cli.ui import LOOPBACK_ADDRESS
from birdint_models.errors import InputError, RunStoppedError

START_TIMEOUT_SECONDS = 60


def find_executable(name: str) -> str:
    """Also search /usr/lib/postgresql, which Debian does not add to PATH."""
    directories = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *directories]))
    if not path:
        raise InputError(f"{name} is not installed: apt-get install postgresql redis-server")
    return path


def require_free_port(port: int) -> None:
    try:
        socket.create_server((LOOPBACK_ADDRESS, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on port {port} ({error}). Choose another --port."
        ) from None


@contextmanager
def run_process(
    command: Sequence[str | Path], timeout_seconds: float = 15, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` in a new session, so that Ctrl-C stops servers only after their clients."""
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(timeout=timeout_seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def _run_server(
    command: Sequence[str | Path], log_path: Path, ready_message: str, **options: Any
) -> Iterator[None]:
    with (
        log_path.open("w") as log_file,
        run_process(command, stdout=log_file, stderr=log_file, **options) as server,
    ):
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while ready_message not in log_path.read_text():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RunStoppedError(f"{command[0]} did not start:\n{log_path.read_text()}")
            time.sleep(0.2)
        yield


@contextmanager
def run_redis(dagster_home: Path, port: int, password: str) -> Iterator[None]:
    config_path = dagster_home / "redis.conf"
    config_path.write_text(
        f'bind {LOOPBACK_ADDRESS}\nport {port}\nrequirepass {password}\nsave ""\n'
    )
    with _run_server(
        [find_executable("redis-server"), config_path],
        dagster_home / "redis.log",
        "Ready",
        cwd=dagster_home,
    ):
        yield


@contextmanager
def run_postgres(dagster_home: Path, port: int, password: str) -> Iterator[None]:
    data_directory = dagster_home / "postgres"
    data_directory.mkdir(mode=0o700, exist_ok=True)
    # Postgres refuses to run as root, which is the usual user in a container.
    process_options: dict[str, Any] = {"cwd": "/"}
    if os.geteuid() == 0:
        process_options |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        shutil.chown(data_directory, "postgres", "postgres")
    if not (data_directory / "PG_VERSION").exists():
        initdb_options = [
            "--username=birdint",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
        ]
        result = subprocess.run(
            [find_executable("initdb"), *initdb_options, "--pwprompt", data_directory],
            input=f"{password}\n{password}\n",
            capture_output=True,
            text=True,
            start_new_session=True,  # with no terminal, the prompt reads standard input
            **process_options,
        )
        if result.returncode:
            raise RunStoppedError(f"initdb failed for {data_directory}:\n{result.stderr}")
    command = [
        find_executable("postgres"),
        "-D",
        str(data_directory),
        "-h",
        LOOPBACK_ADDRESS,
        "-p",
        str(port),
        "-k",
        "",
    ]
    with _run_server(
        command, dagster_home / "postgres.log", "ready to accept connections", **process_options
    ):
        yield
