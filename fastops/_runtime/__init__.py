"""Which instruction set, how many threads, and where results live."""
