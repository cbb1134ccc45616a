import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest

from mobius_explainer import MobiusExplainer
from mobius_explainer.datasets import workers
from mobius_explainer.datasets.cluster import dask_executor
from word_models import Watched, explainer, reviews, sentiment

TEXTS = reviews(40)
AT_START = dict(os.environ)


def run(model, folder, texts=TEXTS, **options):
    model.explain_many(texts, out=folder, **options)
    return (folder / "explanations.jsonl").read_bytes()


@pytest.fixture(scope="module")
def cluster():
    with dask_executor(workers=2) as executor:
        yield executor


def test_threads_share_the_loaded_model(tmp_path, text_model_folder):
    model = MobiusExplainer(text_model_folder)
    with ThreadPoolExecutor(3) as executor:
        assert run(model, tmp_path / "many", executor=executor) == run(model, tmp_path / "one")


@pytest.mark.parametrize("payload_bytes", [1, 1 << 29])
def test_each_process_loads_the_model_once(tmp_path, monkeypatch, payload_bytes):
    monkeypatch.setattr(workers, "PAYLOAD_BYTES", payload_bytes)
    model = Watched(tmp_path)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        many = run(explainer(model), tmp_path / "many", executor=executor, in_flight=8)
    assert many == run(explainer(model), tmp_path / "one")
    assert len(model.loads()) == len(set(model.loads())) > 0


def test_dask_gives_the_same_results_though_a_worker_is_killed(tmp_path, cluster):
    model, texts = Watched(tmp_path), [*TEXTS[:20], "a fatal flaw", *TEXTS[20:]]
    many = run(explainer(model), tmp_path / "many", texts, executor=cluster)
    assert (tmp_path / "killed").exists()
    assert many == run(explainer(model), tmp_path / "one", texts)
    assert len(model.loads()) == len(set(model.loads())) >= 2


def test_a_running_cluster_is_reached_by_its_address(cluster):
    with dask_executor(scheduler=cluster._client.scheduler.address) as executor:
        assert explainer().explain_many(["good"], executor=executor)[0].prediction == pytest.approx(2.25)


def test_workers_have_as_many_threads_as_this_process(cluster):
    for name in "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        assert cluster.submit(os.getenv, name).result() == AT_START.get(name)


def test_a_lambda_reaches_the_workers_and_its_bad_rows_come_back(cluster):
    with pytest.warns(UserWarning, match="the model blew up"):
        results = explainer(lambda texts: sentiment(texts)).explain_many(["boom", "good"], executor=cluster)
    assert results[1].prediction == pytest.approx(2.25)


def test_a_model_that_cannot_be_sent_stops_the_run(cluster):
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot be sent to workers"):
        explainer(lambda texts: lock and sentiment(texts)).explain_many(TEXTS, executor=cluster)


def test_the_local_cluster_listens_on_loopback_alone(cluster):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [s for process in processes if process.status() != "zombie" for s in process.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
