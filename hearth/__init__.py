"""hearth: a self-hosted AI teammate."""

import os

# These libraries call home unless told otherwise before they are imported.
for _name, _value in {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",  # or it loads any .env above its own folder
    "LITELLM_OFFLINE_MODE": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}.items():
    os.environ.setdefault(_name, _value)
