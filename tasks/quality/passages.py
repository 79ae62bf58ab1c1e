"""WikiText has a row for each line. The paragraphs are kept, each with the title of its article."""

import re

from datasets import Dataset

_TITLE = re.compile(r"= ([^=].*) =")
_FEWEST_WORDS = 50


def paragraphs(lines: Dataset) -> Dataset:
    kept, article = [], ""
    for line in map(str.strip, lines["text"]):
        if title := _TITLE.fullmatch(line):
            article = title[1]
        elif len(line.split()) >= _FEWEST_WORDS:
            kept.append({"article": article, "text": line})
    return Dataset.from_list(kept)
