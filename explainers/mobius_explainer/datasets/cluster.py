"""A Dask executor for the command: a cluster of its own on loopback, or one that is running."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager

LOOPBACK = "127.0.0.1"
THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@contextmanager
def dask_executor(workers: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    try:
        import dask
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise ImportError(
            '--workers and --scheduler need Dask: pip install "mobius-explainer[dask]"'
        ) from error

    with ExitStack() as stack:
        cluster = scheduler
        if workers:
            share = str(max(CPU_COUNT // workers, 1))
            threads = {name: os.environ.get(name, share) for name in THREAD_SETTINGS}
            quiet = {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
            settings = {
                "distributed.nanny.pre-spawn-environ": threads | quiet,
                # Dask serves HTTP even without a dashboard.
                "distributed.scheduler.http.routes": [],
                "distributed.worker.http.routes": [],
            }
            stack.enter_context(dask.config.set(settings))
            cluster = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host=LOOPBACK,
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
                    memory_limit=0,  # Dask would pause a worker for the size of its model
                    silence_logs=logging.ERROR,
                )
            )
        yield stack.enter_context(Client(cluster, set_as_default=False)).get_executor(pure=False)
