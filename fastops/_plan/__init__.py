"""What the planners share, in pure Python: arguments, dtypes, layouts, loops and borders."""
