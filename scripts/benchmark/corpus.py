"""Real prose and code with no repeats, from Hermes's environment and Python's own library."""

import random
import string
import sysconfig
from pathlib import Path

PASSAGE_CHARACTERS = 1560  # a passage ends at the next blank line, which makes about 1,670
_SUFFIXES = (".py", ".md", ".rst", ".txt")


def passages(venv):
    """In a fixed, shuffled order. A paragraph that was seen before is left out."""
    library = Path(sysconfig.get_path("stdlib"))
    paths = [path for path in library.rglob("*.py") if "site-packages" not in path.parts]
    paths += [path for path in Path(venv).rglob("*") if path.suffix in _SUFFIXES]
    seen, found = set(), []
    rng = random.Random(1)
    for path in sorted(paths):
        if not path.is_file() or "encodings" in path.parts:  # tables of code points
            continue
        passage, size, wanted = [], 0, _length(rng)
        for paragraph in path.read_text("utf-8", "ignore").replace("\0", "").split("\n\n"):
            if paragraph in seen or len(paragraph) > 8000:
                continue
            seen.add(paragraph)
            passage.append(paragraph)
            size += len(paragraph) + 2
            if size >= wanted:
                found.append("\n\n".join(passage))
                passage, size, wanted = [], 0, _length(rng)
        if size > 100:
            found.append("\n\n".join(passage))
    rng.shuffle(found)
    return found


def _length(rng):
    return rng.uniform(0.1, 1.7) * PASSAGE_CHARACTERS


def disguise(round_number):
    """A table for str.translate that swaps letters.

    The large home needs more text than an installation holds. With its letters swapped, a passage
    compresses and indexes as before, and repeats nothing.
    """
    letters = list(string.ascii_lowercase)
    if round_number:
        random.Random(round_number).shuffle(letters)
    swapped = "".join(letters)
    return str.maketrans(string.ascii_letters, swapped + swapped.upper())
