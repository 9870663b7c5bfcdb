"""Runs a function in a new process, with an empty JAX compilation cache and a timeout."""

import multiprocessing
import os
import resource
import signal
import tempfile


def run_isolated(function, arguments, timeout_seconds):
    """Return the result of `function(*arguments)` and its peak memory in GB; None on timeout."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as cache_directory:
        process = context.Process(
            target=_run_child, args=(function, arguments, cache_directory, sender)
        )
        process.start()
        sender.close()
        try:
            return receiver.recv() if receiver.poll(timeout_seconds) else None
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.join()


def _run_child(function, arguments, cache_directory, sender):
    os.setsid()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache_directory
    result = function(*arguments)
    sender.send((result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6))
