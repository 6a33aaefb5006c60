"""What moved: each engine tonight against its own recent nights.

`cells` scores all nights against one reference, `terms` compares the two sides query by query,
and `verdicts` adds the queries up and tests the sums. `find` runs the three.
"""
