"""The leaves: innermost loops, compiled once for each instruction set."""
