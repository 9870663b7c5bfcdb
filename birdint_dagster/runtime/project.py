"""Locates a project's settings file and Dagster home directory."""

import os
from pathlib import Path

CONFIG_ENV_VAR = "BIRDINT_CONFIG"
DEFAULT_HOME_NAME = ".dagster"


def get_settings_path() -> Path:
    return Path(os.environ.get(CONFIG_ENV_VAR) or "birdint.toml").absolute()


def get_dagster_home(config_path: Path) -> Path:
    """Default to the settings file's directory, so that the CLI and UI share one instance."""
    return Path(os.environ.get("DAGSTER_HOME") or config_path.parent / DEFAULT_HOME_NAME).absolute()


def build_environment(config_path: Path, dagster_home: Path) -> dict[str, str]:
    """Return the environment variables that locate the project's settings and instance."""
    # Dagster ignores a dagster.yaml whose path contains brackets, which would enable telemetry.
    return {
        CONFIG_ENV_VAR: str(config_path),
        "DAGSTER_HOME": str(dagster_home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
