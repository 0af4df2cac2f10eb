"""The public operators, one family a file."""
