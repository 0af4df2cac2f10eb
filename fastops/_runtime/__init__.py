"""How many threads a call may use, and where its results live."""
