"""The one way in which tests look at the plan that a call ran."""

import re
from unittest import mock

from fastops._core import transfer


def run_and_describe(function, *args, **options):
    """Return the result of a copy of a new geometry, and the description of its plan."""
    with mock.patch.object(transfer, "plan", wraps=transfer.plan) as planner:
        result = function(*args, **options)
    text = repr(transfer.plan(*planner.call_args.args))
    # Movers are listed from the target's. If the source needs none, the rows are its own.
    return result, text + " follows the source" * bool(re.search(r"\[<.*>, None", text))
