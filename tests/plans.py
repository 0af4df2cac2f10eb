"""The one way in which tests look at the plan that a call ran."""

from fastops._engine import cache


def run_and_describe(function, *args, **options):
    """Return the result of a call, and the description of the plans that it ran."""
    results = []
    plans = cache.plans_of(lambda: results.append(function(*args, **options)))
    return results[0], "\n".join(map(repr, plans))
