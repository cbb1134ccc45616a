"""The adaptive transform, for a sparse f without noise, however its terms overlap or nest.

`ledger` keeps every call and its residual. `leads` picks calls that the known terms fail to predict, `search`
shrinks each to a term with the help of `prior`, and `hunt` runs many searches in one batch.
"""

from sparse_mobius.queries import Queries
from sparse_mobius.solvers import Settings, Solution
from sparse_mobius.solvers.adaptive.hunt import Hunt, StopHuntError
from sparse_mobius.solvers.adaptive.ledger import Ledger
from sparse_mobius.solvers.conclusion import conclude, confirm


def solve(queries: Queries, settings: Settings) -> Solution:
    if settings.noise:
        raise ValueError(f'method="adaptive" needs an f without noise; for noise={settings.noise} use "smt"')
    ledger = Ledger(queries)
    hunt = Hunt(ledger, settings)
    try:
        while True:
            hunt.run()
            if solution := confirm(queries, ledger.terms, settings, agreed=len(ledger)):
                return solution
            ledger.catch_up()
            if not ledger.is_open().any():
                return conclude(queries, ledger.terms, settings)
    except StopHuntError as stop:
        return conclude(queries, ledger.terms, settings, str(stop))
