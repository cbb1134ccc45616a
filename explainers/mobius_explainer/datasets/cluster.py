"""A Dask executor for the command: a cluster of its own on loopback, or one that is running."""

import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager

LOOPBACK = "127.0.0.1"
WORKER_ENVIRONMENT = {
    "OMP_WAIT_POLICY": "passive",
    "OPENBLAS_THREAD_TIMEOUT": "4",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
}
"""In place of Dask's, which allows one thread. Sums round otherwise on another number of threads, which can
change the masks that a fit asks for. So workers have as many as one process would, and idle ones sleep."""


@contextmanager
def dask_executor(workers: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    try:
        import dask
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise ImportError('--workers and --scheduler need Dask: pip install "dask[distributed]"') from error

    with ExitStack() as stack:
        cluster = scheduler
        if workers:
            settings = {
                "distributed.nanny.pre-spawn-environ": WORKER_ENVIRONMENT,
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
