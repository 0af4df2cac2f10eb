"""What the operators share: layouts, intake, `out=`, dtypes and loop nests."""
