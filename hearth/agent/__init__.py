"""The prompt, the model and the agent that joins them."""
