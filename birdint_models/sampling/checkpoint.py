"""The state that a fit needs to resume sampling after an interruption, and its file."""

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from birdint_models.io.files import write_atomically

LAYOUT_VERSION = 5  # a fit with a checkpoint in another layout starts again


class Progress(NamedTuple):
    seconds: float
    step_size: float
    n_required: int
    generator_states: list[Any]  # one per chain


class Checkpoint(NamedTuple):
    progress: Progress
    positions: np.ndarray
    reparameterization: list[np.ndarray]  # its leaves
    draws: dict[str, np.ndarray]


def save_checkpoint(checkpoint: Checkpoint, path: Path, fingerprint: str) -> None:
    state = json.dumps(
        checkpoint.progress._asdict() | {"fingerprint": [LAYOUT_VERSION, fingerprint]}
    )
    arrays: dict[str, Any] = {
        f"transform/{n}": array for n, array in enumerate(checkpoint.reparameterization)
    }
    arrays |= {f"draws/{name}": values for name, values in checkpoint.draws.items()}
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, state=state, positions=checkpoint.positions, **arrays)


def load_checkpoint(path: Path, fingerprint: str) -> Checkpoint | None:
    """None unless there is an intact one from the same inputs."""
    try:
        return _read_checkpoint(path, fingerprint)
    except FileNotFoundError, zipfile.BadZipFile, EOFError, KeyError, ValueError:
        return None


def _read_checkpoint(path: Path, fingerprint: str) -> Checkpoint | None:
    with np.load(path) as stored:
        state = json.loads(str(stored["state"]))
        if state.pop("fingerprint") != [LAYOUT_VERSION, fingerprint]:
            return None

        def select_arrays(prefix: str) -> dict[str, np.ndarray]:
            return {n.removeprefix(prefix): stored[n] for n in stored if n.startswith(prefix)}

        reparameterization = list(select_arrays("transform/").values())
        return Checkpoint(
            Progress(**state), stored["positions"], reparameterization, select_arrays("draws/")
        )
