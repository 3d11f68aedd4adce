"""Turns text into vectors: with an ONNX model on this machine's CPU, or with any model through LiteLLM."""

import asyncio
import importlib
import json
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from hearth.errors import HearthError
from hearth.governance.budget import Budgets
from hearth.governance.limits import Price, Tariff
from hearth.governance.meter import Charge
from hearth.governance.policy import Scope
from hearth.settings import Settings

if TYPE_CHECKING:
    from fastembed import TextEmbedding

LOCAL_PREFIX = "local/"
MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx")  # the first that the model has
OTHER_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
LONGEST_INPUT = 1200  # characters; small models are trained on 256 tokens
QUERY_PATIENCE = 1  # seconds; after that a search goes by keyword alone

Vector = list[float]


@dataclass(frozen=True)
class QueryVector:
    model: str
    values: Vector


class Embedder(Protocol):
    name: str

    async def load(self) -> None:
        """Fetch and load what it needs. Raises HearthError."""

    def expect(self, text: str) -> None:
        """It is likely to be the next query. Policy has not been asked yet, so it may cost and send nothing."""

    async def query(self, text: str, scope: Scope) -> QueryVector | None:
        """None if it is not loaded, or cannot answer promptly."""

    async def entries(self, texts: Sequence[str], scope: Scope) -> list[Vector]:
        """A hosted model's work is charged to the scope's channel."""


def embedder_for(settings: Settings, budgets: Budgets | None = None) -> Embedder:
    """Without budgets, a hosted one can be loaded but not used."""
    name = settings.embedding_model
    return LocalEmbedder(name, settings.cache) if name.startswith(LOCAL_PREFIX) else RemoteEmbedder(name, budgets)


class LocalEmbedder:
    def __init__(self, name: str, cache_folder: Path) -> None:
        self.name = name
        self._source = name.removeprefix(LOCAL_PREFIX)
        self._is_folder = self._source.startswith(("/", "~", "."))
        fetched = cache_folder / "models" / self._source.replace("/", "--")
        self._folder = Path(self._source).expanduser() if self._is_folder else fetched
        self._model: TextEmbedding | None = None
        # A thread each, so that a question never queues behind a backlog of entries.
        self._for_queries = ThreadPoolExecutor(1, "embed-query")
        self._for_entries = ThreadPoolExecutor(1, "embed-entries")
        self._latest: Future[list[Vector]] | None = None
        self._expected: dict[str, Future[list[Vector]]] = {}

    async def load(self) -> None:
        if self._model is None:
            self._model = await asyncio.to_thread(lambda: _load(self._folder, self._model_file() or self._download()))

    def expect(self, text: str) -> None:
        if self._model and (self._latest is None or self._latest.done()):  # a guess must hold up no query
            self._expected = {text: self._begin(text)}

    async def query(self, text: str, scope: Scope) -> QueryVector | None:
        if self._model is None:
            return None
        embedding = self._expected.pop(text, None) or self._begin(text)
        [vector] = await asyncio.wrap_future(embedding)
        return QueryVector(self.name, vector)

    def _begin(self, text: str) -> Future[list[Vector]]:
        self._latest = self._for_queries.submit(self._embed, [text])
        return self._latest

    async def entries(self, texts: Sequence[str], scope: Scope) -> list[Vector]:
        return await asyncio.get_running_loop().run_in_executor(self._for_entries, self._embed, texts)

    def _embed(self, texts: Sequence[str]) -> list[Vector]:
        assert self._model
        # One at a time: padding wastes work, and in a quantised model a batch's texts shift each other's vectors.
        return [vector.tolist() for vector in self._model.embed([text[:LONGEST_INPUT] for text in texts], batch_size=1)]

    def _model_file(self) -> str | None:
        whole = all((self._folder / name).exists() for name in OTHER_FILES)
        return next((name for name in MODEL_FILES if whole and (self._folder / name).exists()), None)

    def _download(self) -> str:
        needs = (
            f"HEARTH_EMBEDDING_MODEL must name a model with {' or '.join(MODEL_FILES)}, and {', '.join(OTHER_FILES)}."
        )
        if self._is_folder:
            raise HearthError(f"{self._folder} does not hold an embedding model.", needs)
        from huggingface_hub import hf_hub_download, list_repo_files

        print(f"Fetching the embedding model {self._source} into {self._folder} ...", file=sys.stderr)
        try:
            offered = list_repo_files(self._source)
            for name in [*OTHER_FILES, *[name for name in MODEL_FILES if name in offered][:1]]:
                hf_hub_download(self._source, name, local_dir=self._folder)
        except Exception as error:  # the hub's client passes on errors of several HTTP libraries
            raise HearthError(
                f"Could not fetch the embedding model {self._source} from huggingface.co ({type(error).__name__}).",
                "Check the network and HEARTH_EMBEDDING_MODEL. Until then, search goes by keyword alone.",
            ) from error
        if model_file := self._model_file():
            return model_file
        raise HearthError(f"{self._source} has no ONNX weights.", needs)


@cache
def _load(folder: Path, model_file: str) -> TextEmbedding:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    try:
        name, size = f"hearth{folder.resolve()}", json.loads((folder / "config.json").read_bytes())["hidden_size"]
        if all(known["model"] != name for known in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), size, model_file)
        return TextEmbedding(name, cache_dir=str(folder), specific_model_path=str(folder), threads=1)
    except Exception as error:  # onnxruntime's and tokenizers' errors share no base class
        raise HearthError("The embedding model is damaged.", f"Delete {folder} and run `hearth setup`.") from error


class RemoteEmbedder:
    def __init__(self, name: str, budgets: Budgets | None) -> None:
        self.name = name
        self._budgets = budgets
        self._litellm: Any = None
        self.tariff = Tariff(name)

    async def load(self) -> None:
        setup = await asyncio.to_thread(importlib.import_module, "hearth.litellm_setup")
        listed = setup.listed_price(self.name, {"output_cost_per_token": 0})
        self._litellm, self.tariff = setup.litellm, Tariff(self.name, listed and Price(*listed))

    def expect(self, text: str) -> None:
        pass

    async def query(self, text: str, scope: Scope) -> QueryVector | None:
        try:
            async with asyncio.timeout(QUERY_PATIENCE):
                return QueryVector(self.name, (await self.entries([text], scope))[0]) if self._litellm else None
        except HearthError, TimeoutError:
            return None

    async def entries(self, texts: Sequence[str], scope: Scope) -> list[Vector]:
        assert self._budgets
        inputs = [text[:LONGEST_INPUT] for text in texts]
        async with self._budgets.meter(scope, "embedding") as meter:
            size = sum(len(text.encode(errors="replace")) + 2 for text in inputs)
            return await self._embed(inputs, await meter.reserve(self.tariff, size, 0))

    async def _embed(self, inputs: list[str], charge: Charge) -> list[Vector]:
        try:
            response = await self._litellm.aembedding(model=self.name, input=inputs, timeout=60, max_retries=0)
            vectors = np.array([item["embedding"] for item in sorted(response.data, key=lambda item: item["index"])])
        except Exception as error:  # its message may quote a key or a text
            if not isinstance(error, self._litellm.Timeout):
                charge.used(0, 0)
            raise HearthError(
                f"The embedding model {self.name} failed ({type(error).__name__}).",
                "Check HEARTH_EMBEDDING_MODEL and its provider's key. Until then, search goes by keyword alone.",
            ) from error
        reported = getattr(response.usage, "prompt_tokens", 0)
        charge.used(reported or charge.tokens, 0, estimated=not reported)
        unit: list[Vector] = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)).tolist()
        return unit
