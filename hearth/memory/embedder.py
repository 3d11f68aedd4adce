"""Turns text into vectors, on this machine's CPU."""

import asyncio
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from hearth.errors import HearthError

if TYPE_CHECKING:
    from fastembed import TextEmbedding

MODEL = "Xenova/all-MiniLM-L6-v2"
MODEL_FILE = "onnx/model_quantized.onnx"
FILES = [MODEL_FILE, "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
LONGEST_INPUT = 1200  # characters; the model was trained on 256 tokens

Vector = list[float]


class Embedder:
    def __init__(self, cache_folder: Path) -> None:
        self._folder = cache_folder / "models" / MODEL.replace("/", "--")
        self._model: TextEmbedding | None = None
        # A thread each, so that a question never queues behind a backlog of messages.
        self._for_queries = ThreadPoolExecutor(1, "embed-query")
        self._for_messages = ThreadPoolExecutor(1, "embed-messages")

    @property
    def is_fetched(self) -> bool:
        return all((self._folder / name).exists() for name in FILES)

    async def fetch(self) -> None:
        if not self.is_fetched:
            await asyncio.to_thread(self._download)

    async def load(self) -> None:
        if self._model is None:
            await self.fetch()
            self._model = await asyncio.to_thread(_load, self._folder)

    async def query(self, text: str) -> Vector | None:
        """None until the model is loaded: search then goes by keyword alone."""
        if self._model is None:
            return None
        return (await asyncio.get_running_loop().run_in_executor(self._for_queries, self._embed, [text]))[0]

    async def messages(self, texts: Sequence[str]) -> list[Vector]:
        return await asyncio.get_running_loop().run_in_executor(self._for_messages, self._embed, texts)

    def _embed(self, texts: Sequence[str]) -> list[Vector]:
        assert self._model
        # One at a time: padding wastes work, and in a quantised model a batch's texts shift each other's vectors.
        return [vector.tolist() for vector in self._model.embed([text[:LONGEST_INPUT] for text in texts], batch_size=1)]

    def _download(self) -> None:
        from huggingface_hub import hf_hub_download

        print(f"Fetching the embedding model {MODEL} (23 MB) into {self._folder} ...", file=sys.stderr)
        try:
            for name in FILES:
                hf_hub_download(MODEL, name, local_dir=self._folder)
        except Exception as error:  # the hub's client passes on errors of several HTTP libraries
            raise HearthError(
                f"Could not fetch the embedding model from huggingface.co ({type(error).__name__}).",
                "Check the network and run `hearth setup`. Until then, search goes by keyword alone.",
            ) from error


@cache
def _load(folder: Path) -> "TextEmbedding":
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if all(known["model"] != MODEL for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), 384, MODEL_FILE)
    try:
        return TextEmbedding(MODEL, cache_dir=str(folder), specific_model_path=str(folder), threads=1)
    except Exception as error:  # onnxruntime's and tokenizers' errors share no base class
        raise HearthError("The embedding model is damaged.", f"Delete {folder} and run `hearth setup`.") from error
