"""The workflow's Python steps. They are plain functions, and what they return is their outputs."""

import os
from collections import Counter
from pathlib import Path


def count(path: str) -> dict[str, object]:
    counts = Counter(Path(path).read_text().split())
    [(commonest, _)] = counts.most_common(1)
    return {"words": counts.total(), "commonest": commonest}


def report(path: str, words: int, commonest: str) -> dict[str, object]:
    if os.environ["JOBWORKER_ATTEMPT"] == "1":
        raise OSError("the first attempt fails on purpose, to show a retry")
    Path(path).write_text(f"{words} words, and the commonest is {commonest!r}\n")
    return {"path": path}
