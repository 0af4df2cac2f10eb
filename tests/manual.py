"""Reads the manual's tables, so that tests can run their cells as they are written."""

from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def rows(page, heading=""):
    """Return the first two cells of each table row under the headings that start so."""
    sections = (DOCS / page).read_text("utf-8").split("\n## ")[1:]
    found = []
    for section in sections:
        table = [line for line in section.splitlines() if line.startswith("| ")]
        if section.startswith(heading):
            found += [[cell.strip("` ") for cell in line.split("|")[1:3]] for line in table[2:]]
    assert found, f"{page} has no table under {heading!r}"
    return found
