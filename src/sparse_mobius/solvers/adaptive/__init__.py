"""The adaptive transform, for a sparse f without noise, however its terms overlap or nest.

`ledger` keeps every call and its residual. `leads` picks calls that the known terms fail to predict, `search`
shrinks each to a term with the help of `prior`, and `hunt` runs many searches in one batch.
"""

from sparse_mobius.queries import Queries
from sparse_mobius.request import Request
from sparse_mobius.solvers import Proposal
from sparse_mobius.solvers.adaptive.hunt import Hunt, StopHuntError
from sparse_mobius.solvers.adaptive.ledger import Ledger
from sparse_mobius.solvers.sparse import Search


def propose(queries: Queries, request: Request) -> Search:
    ledger = Ledger(queries)
    hunt = Hunt(ledger, request)
    try:
        while True:
            hunt.run()
            yield Proposal(ledger.terms, verified=range(len(ledger)))
            ledger.catch_up()
            if not ledger.is_open().any():
                return ledger.terms, ""
    except StopHuntError as stop:
        return ledger.terms, str(stop)
