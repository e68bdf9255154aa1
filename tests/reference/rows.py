"""The rows that `hash_rows` should find, by Python's own CSV reader."""

import csv
import io


def names(text, delimiter, number_column, name_column):
    """The name, less spaces and quotes, in each row whose number starts with a digit."""
    found = []
    for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True):
        cells = ["".join(cell.replace('"', "").split()) for cell in row] + [""] * 3
        if cells[number_column][:1].isdigit():
            found.append(cells[name_column])
    return found
