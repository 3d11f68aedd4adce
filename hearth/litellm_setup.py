"""LiteLLM, told to keep quiet. Import it from here, and lazily: it takes seconds and 200 MB."""

import logging

import litellm

__all__ = ["litellm"]

litellm.suppress_debug_info = True
litellm.drop_params = True  # a model without tools is simply not sent any
for _name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
    logging.getLogger(_name).handlers.clear()  # its own handlers would print prompts
