"""Policy, budget and audit."""
