"""Accuracy and training cost on the public sets, with default settings, as Markdown tables.

ODDWATCH_DATA=FOLDER python -m tests.benchmarks.accuracy [SET...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests import data

SETS = "ped1", "umn-lawn", "umn-plaza", "office"
COLUMNS = {
    "Frame AUC": "{frame_auc:.3f}",
    "Equal error rate": "{equal_error_rate:.1%}",
    "Caught": "{events_caught} of {intervals}",
    "False events": "{false_events}",
    "In alarm": "{time_in_alarm:.2%}",
    "Health ok": "{health_ok:.2%}",
}


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_figures(name, weights, figures):
    undefined = [key for key, value in figures.items() if value is None]
    cells = (
        "n/a" if any(key in form for key in undefined) else form.format(**figures)
        for form in COLUMNS.values()
    )
    print_row(name, weights, *cells)


def main(names=SETS):
    if data.DATA is None or not set(names) <= set(SETS):
        sys.exit(f"Set ODDWATCH_DATA to the data's folder, and choose among {', '.join(SETS)}.")
    costs, overlap = {}, None
    print_header("Set", "Weights", *COLUMNS)
    with TemporaryDirectory() as folder:
        for name in names:
            model = Path(folder, f"{name}.npz")
            costs[name] = data.train(name, model)
            for weights, options in ("online", ()), ("frozen", ("--frozen-weights",)):
                print_figures(f"{name}/test", weights, data.evaluate(model, name, *options))
                if name == "office":
                    print_figures("office/ordinary", weights, data.evaluate_ordinary(model, *options))
            if name == "ped1":
                overlap = data.mask_overlap(model)
    if overlap is not None:
        print(f"\nped1: the box overlaps the mask in {overlap:.1%} of detected anomalous frames.")
    print()
    print_header("Set", "Training time", "Peak memory, all processes")
    for name, cost in costs.items():
        print_row(name, f"{cost['train_s']:.0f} s", f"{cost['train_mb']:.0f} MB")


if __name__ == "__main__":
    main(sys.argv[1:] or SETS)
