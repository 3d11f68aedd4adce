# An example. With HEARTH_MODEL=team, hearth asks the first model and falls back on the second.
# hearth reads this file when it runs from this folder; HEARTH_LITELLM_CONFIG names another.
# Keys belong in .env: `os.environ/NAME` reads one from there.
model_list:
  - model_name: team
    litellm_params:
      model: anthropic/claude-sonnet-4-5
      api_key: os.environ/ANTHROPIC_API_KEY
  - model_name: local
    litellm_params:
      model: ollama_chat/llama3.2
      api_base: http://127.0.0.1:11434

router_settings:
  fallbacks:
    - team: [local]
