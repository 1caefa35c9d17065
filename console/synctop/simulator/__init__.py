"""A simulated cluster with known truth, in which symptoms follow from causes.

`setup` says what to simulate and `scenarios` turns that into a plan; neither imports numpy. `source` runs the plan.
"""
