"""Policy, budgets, audit and conduct."""
