"""Speed, as ratios within one run. Each module with a `run` that yields `Row`s is a benchmark."""
