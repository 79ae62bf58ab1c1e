"""What each document's vector is made from: a tensor in a file, or two sets of texts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from steering_harness.errors import InputError, about
from steering_harness.files.tables import Row
from steering_harness.files.templates import evaluate, render
from steering_harness.hashing import digest
from steering_harness.steering.intervention import Vector
from steering_harness.tasks.documents import Datasets, Document, choose_documents
from steering_harness.tasks.reading import names_in
from steering_harness.tasks.schema import Recipe, TextQuery, VectorFile
from steering_harness.tasks.selection import Arm
from steering_harness.vectors.files import VectorStore


@dataclass(frozen=True, eq=False)
class TextSet:
    """Documents that share these texts share the object, so that it is read once."""

    texts: tuple[str, ...]


@dataclass(frozen=True)
class Contrast:
    positive: TextSet
    negative: TextSet


@dataclass(frozen=True, eq=False)
class Stored:
    name: str
    vector: Vector


VectorInput = Contrast | Stored


class VectorInputs:
    def __init__(self, datasets: Datasets, seed: int) -> None:
        self._datasets, self._seed = datasets, seed
        self._store = cache(VectorStore)
        self._text_set = cache(TextSet)

    def of(self, arm: Arm, documents: Sequence[Document]) -> list[VectorInput]:
        if arm.steering is None:
            return []
        source = arm.steering.vector
        read = (
            self._from_file(source) if isinstance(source, VectorFile) else self.from_recipe(source, documents)
        )
        inputs = []
        for document in documents:
            with about(f"{document}: steering.vector"):
                inputs.append(read(document.fields))
        return inputs

    def _from_file(self, source: VectorFile) -> Callable[[Row], VectorInput]:
        store = self._store(Path(source.file))
        stored = cache(lambda key: Stored(store.describe(key), store.get(key)))
        return lambda doc: stored(None if source.key is None else render(source.key, doc))

    def from_recipe(self, recipe: Recipe, documents: Sequence[Document]) -> Callable[[Row], Contrast]:
        positive, negative = self._side(recipe.positive, documents), self._side(recipe.negative, documents)

        def contrast(doc: Row) -> Contrast:
            sides = Contrast(positive(doc), negative(doc))
            if sorted(sides.positive.texts) == sorted(sides.negative.texts):
                raise InputError("the positive and negative texts are the same, so the vector would be zero")
            return sides

        return contrast

    def _side(self, source: TextQuery | list[str], documents: Sequence[Document]) -> Callable[[Row], TextSet]:
        if isinstance(source, list):
            return lambda doc: self._checked(
                [text for item in source for text in _texts(render(item, doc, True))]
            )
        with about("steering.vector"):
            chosen = _queried_rows(source, self._datasets, self._seed)
            scored = {digest(document.fields) for document in documents}
            if shared := [row for row in chosen if digest(row.fields) in scored]:
                raise InputError(
                    f"{len(shared)} of the recipe's rows are also scored (first: {shared[0]}). "
                    "Fit the vector on another split or file, or keep the two apart with `where`"
                )
            queried = self._checked(queried_texts(source, self._datasets, self._seed))
        return lambda _: queried

    def _checked(self, texts: list[str]) -> TextSet:
        if not texts or not all(text.strip() for text in texts):
            raise InputError("a text of the recipe is empty")
        return self._text_set(tuple(texts))


def queried_texts(query: TextQuery, datasets: Datasets, seed: int) -> list[str]:
    rows = _queried_rows(query, datasets, seed)
    return [text for row in rows for source in query.text for text in _texts(evaluate(source, row.fields))]


def _queried_rows(query: TextQuery, datasets: Datasets, seed: int) -> list[Document]:
    wanted = {name for source in query.text for name in names_in(source)}
    return choose_documents(query, datasets.rows(query, query.split, wanted), seed)


def _texts(value: object) -> list[str]:
    """A field may hold several texts."""
    return [str(each) for each in value] if isinstance(value, list) else [str(value)]
