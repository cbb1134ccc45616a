"""Hypergraphs and CATS auctions from public data, and `decompose` against the dit package.

python benchmarks/applications.py hypergraphs FOLDER
python benchmarks/applications.py auctions FOLDER
python benchmarks/applications.py information      # needs `pip install dit`
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
from scipy import optimize, sparse
from scipy.cluster.hierarchy import DisjointSet

from sparse_mobius import Spectrum
from sparse_mobius.applications import allocate, decompose, learn_hypergraph


def read_hypergraph(path):
    """The edges with their multiplicities, and the number of nodes, from HIF or from one edge a line."""
    if path.suffix == ".json":
        members = defaultdict(set)
        for incidence in json.loads(path.read_text())["incidences"]:
            members[incidence["edge"]].add(incidence["node"])
        edges = list(members.values())
    else:
        edges = [set(map(int, line.split())) for line in path.read_text().splitlines() if line.strip()]
    index = {node: i for i, node in enumerate(sorted(set().union(*edges)))}
    return Counter(tuple(sorted(index[node] for node in edge)) for edge in edges), len(index)


def read_cats(path):
    """The bids as (price, goods with any dummies), and the number of real goods."""
    lines = [line.split() for line in path.read_text().splitlines() if line.strip() and line[0] != "%"]
    n_goods = next(int(line[1]) for line in lines if line[0] == "goods")
    return [(float(line[1]), list(map(int, line[2:-1]))) for line in lines if line[-1] == "#"], n_goods


def xor_valuations(bids, n_goods):
    """Bids that share a dummy good are one bidder's, who values a bundle at the best bid inside it."""
    bidders = DisjointSet(range(len(bids)))
    first_bid = {}
    for index, (_, goods) in enumerate(bids):
        for good in goods:
            if good >= n_goods:
                bidders.merge(index, first_bid.setdefault(good, index))

    def valuation(own):
        offers = [(bids[i][0], [good for good in bids[i][1] if good < n_goods]) for i in own]
        return lambda masks: np.max([price * masks[:, goods].all(1) for price, goods in offers], axis=0)

    return [valuation(own) for own in bidders.subsets()]


def direct_optimum(bids, time_limit):
    """The best welfare found straight from the bids, and a bound on the optimum."""
    rows, columns = np.array([(good, i) for i, (_, goods) in enumerate(bids) for good in goods], np.int32).T
    result = optimize.milp(
        [-price for price, _ in bids],
        integrality=1,
        bounds=optimize.Bounds(0, 1),
        constraints=optimize.LinearConstraint(sparse.csr_array((np.ones(len(rows)), (rows, columns))), ub=1),
        options={"mip_rel_gap": 1e-9, "time_limit": time_limit},
    )
    return -result.fun, -result.mip_dual_bound


def hypergraphs(arguments):
    print("hypergraph               nodes   edges  exact  queries  an edge  batches  seconds less counting")
    for path in data_files(arguments, "hypergraphs"):
        edges, n = read_hypergraph(path)
        count, seconds = Spectrum(edges, n), []

        def edge_count(masks, count=count, seconds=seconds):
            start = process_time()
            counts = count(masks)
            seconds.append(process_time() - start)
            return counts

        start = process_time()
        found = learn_hypergraph(edge_count, n, seed=arguments.seed)
        spent = process_time() - start - sum(seconds)
        print(
            f"{path.name:24}{n:6}{len(edges):8}{found.edges == edges!s:>7}{found.queries:9}"
            f"{found.queries / len(edges):9.1f}{len(seconds):9}{spent:9.1f}",
            flush=True,
        )


def auctions(arguments):
    for path in data_files(arguments, "auctions"):
        bids, n_goods = read_cats(path)
        valuations = xor_valuations(bids, n_goods)
        wall, processor = perf_counter(), process_time()
        found = allocate(valuations, n_goods, seed=arguments.seed)
        wall, processor = perf_counter() - wall, process_time() - processor
        best, bound = direct_optimum(bids, arguments.direct_seconds)
        print(
            f"{path.name}: {len(valuations)} bidders, {len(bids)} bids; welfare {found.welfare:.3f}, "
            f"gap {found.gap:.2%}, exact {found.exact}; from the bids {best:.3f}, at most {bound:.3f}; "
            f"{found.queries:,} queries; {wall:.1f} s ({processor:.1f} s of processor time)",
            flush=True,
        )


def information(arguments):
    import dit
    from dit.pid import PID_WB

    rng = np.random.default_rng(arguments.seed)
    for sources in (2, 3):
        worst = 0.0
        for _ in range(20):
            shape = rng.integers(2, 4, sources + 1)
            pmf = rng.dirichlet(np.ones(shape.prod())).reshape(shape)
            peer = PID_WB(dit.Distribution(list(np.ndindex(*shape)), pmf.ravel()))
            for antichain, bits in decompose(pmf).items():
                worst = max(worst, abs(bits - peer.get_pi(tuple(sorted(antichain, key=len)))))
        print(f"{sources} sources, 20 distributions: at most {worst:.1e} bits from dit {dit.__version__}")


def data_files(arguments, kind):
    data = arguments.folder / "data" if (arguments.folder / "data").is_dir() else arguments.folder
    return sorted(path for path in (data / kind).iterdir() if arguments.only in path.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["hypergraphs", "auctions", "information"])
    parser.add_argument("folder", type=Path, nargs="?", help="holds data/, or is the data folder")
    parser.add_argument("--only", default="", help="only the files whose name holds this")
    parser.add_argument("--direct-seconds", type=float, default=600, help="for the optimum from the bids")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.folder is None and arguments.task != "information":
        parser.error(f"{arguments.task} needs the data folder")
    {"hypergraphs": hypergraphs, "auctions": auctions, "information": information}[arguments.task](arguments)
