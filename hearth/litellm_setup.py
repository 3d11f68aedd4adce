"""LiteLLM, told to keep quiet. Import it from here, and lazily: it takes seconds and 200 MB."""

import logging
from decimal import Decimal
from typing import Any

import litellm

__all__ = ["listed_price", "litellm"]

litellm.suppress_debug_info = True
litellm.drop_params = True  # a model without tools is simply not sent any
for _name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
    logging.getLogger(_name).handlers.clear()  # its own handlers would print prompts


def listed_price(model: str, given: dict[str, Any]) -> tuple[Decimal, Decimal] | None:
    """Of a token in and a token out, from a deployment's own fields or else LiteLLM's table."""
    provider, _, name = model.partition("/")
    listed = litellm.model_cost.get(model) or litellm.model_cost.get(name, {})
    if model not in litellm.model_cost and not listed.get("litellm_provider", "").startswith(provider):
        listed = {}  # another provider's model of the same name
    if provider.startswith("ollama"):
        listed = {"input_cost_per_token": 0, "output_cost_per_token": 0}
    prices = [given.get(field, listed.get(field)) for field in ("input_cost_per_token", "output_cost_per_token")]
    try:
        return Decimal(str(prices[0])), Decimal(str(prices[1]))
    except ArithmeticError:
        return None
