"""`birdint cluster`: runs the assets on Celery workers, one species per task."""

import os
import secrets
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dagster as dg

from birdint_dagster.cli import servers
from birdint_dagster.cli.ui import LOOPBACK_ADDRESS, build_dev_command, install_signal_handlers
from birdint_dagster.defs.partitions import sync_partitions
from birdint_dagster.runtime.instance import build_instance_config, write_instance_config
from birdint_dagster.runtime.project import build_environment
from birdint_dagster.runtime.study import Study
from birdint_models.errors import InputError
from birdint_models.io.files import add_git_ignore
from birdint_models.preflight import check_inputs


def build_cluster_config(redis_url: str, postgres_url: str, worker_count: int) -> dict[str, Any]:
    return build_instance_config(worker_count) | {
        "storage": {"postgres": {"postgres_url": postgres_url}},
        "run_launcher": {
            "module": "dagster_celery.launcher",
            "class": "CeleryRunLauncher",
            "config": {
                "broker": redis_url,
                "backend": redis_url,
                # Without this, a busy worker reserves runs that an idle worker could execute.
                "config_source": {"worker_disable_prefetch": True},
            },
        },
        # Retry runs whose worker was killed, but not runs in which a step failed.
        "run_retries": {"enabled": True, "max_retries": 2, "retry_on_asset_or_op_failure": False},
    }


def build_worker_command(worker_name: str) -> list[str]:
    celery_command = [sys.executable, "-m", "celery", "--app", "birdint_dagster.celery_app"]
    return [
        *celery_command,
        "worker",
        "--hostname",
        f"{worker_name}@%h",
        "--concurrency",
        "1",
        "--loglevel=INFO",
    ]


def serve_cluster(config_path: Path, port: int = 3000, workers: int = 2) -> int:
    if not (find_spec("dagster_celery") and find_spec("dagster_postgres")):
        raise InputError('The cluster extra is not installed: pip install ".[cluster]"')
    if workers < 1:
        raise InputError(f"--workers must be at least 1; got {workers}.")
    if "[" in str(config_path.parent):
        raise InputError(
            f"{config_path.parent}: Dagster cannot use a path with brackets. Rename it."
        )
    study = Study(config_path)
    check_inputs(study.settings)
    redis_port, postgres_port = port + 1, port + 2
    for required_port in (port, redis_port, postgres_port):
        servers.require_free_port(required_port)

    dagster_home = config_path.parent / ".dagster-cluster"
    password = _write_cluster_config(dagster_home, redis_port, postgres_port, workers)
    process_options: dict[str, Any] = {
        "env": os.environ | build_environment(config_path, dagster_home),
        "cwd": dagster_home,
    }
    install_signal_handlers()
    try:
        with ExitStack() as stack:
            stack.enter_context(servers.run_redis(dagster_home, redis_port, password))
            stack.enter_context(servers.run_postgres(dagster_home, postgres_port, password))
            # Creates Dagster's tables once, before several processes could race to do so.
            with dg.DagsterInstance.from_config(str(dagster_home)) as instance:
                sync_partitions(instance, study.partitions)
            for worker_name in (f"worker{number}" for number in range(1, workers + 1)):
                log_file = stack.enter_context((dagster_home / f"{worker_name}.log").open("w"))
                command = build_worker_command(worker_name)
                worker = stack.enter_context(
                    servers.run_process(
                        command, stdout=log_file, stderr=log_file, **process_options
                    )
                )
                print(
                    f"{worker_name} is process {worker.pid}, logging to {log_file.name}", flush=True
                )
            ui_command = build_dev_command(port)
            ui_process = stack.enter_context(servers.run_process(ui_command, **process_options))
            return int(ui_process.wait() != 0)
    except KeyboardInterrupt:
        return 0


def _write_cluster_config(
    dagster_home: Path, redis_port: int, postgres_port: int, worker_count: int
) -> str:
    """Write the configuration with owner-only permissions, and return the servers' password."""
    dagster_home.mkdir(exist_ok=True)
    add_git_ignore(dagster_home, "*")
    previous_umask = os.umask(0o077)
    try:
        if not (dagster_home / "password").exists():
            (dagster_home / "password").write_text(secrets.token_hex(24))
        password = (dagster_home / "password").read_text()
        (dagster_home / "redis.conf").touch()
        redis_url = f"redis://:{password}@{LOOPBACK_ADDRESS}:{redis_port}/0"
        postgres_address = f"{LOOPBACK_ADDRESS}:{postgres_port}"
        postgres_url = f"postgresql+psycopg2://birdint:{password}@{postgres_address}/postgres"
        write_instance_config(
            dagster_home, build_cluster_config(redis_url, postgres_url, worker_count)
        )
    finally:
        os.umask(previous_umask)
    return password
