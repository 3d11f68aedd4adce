"""How the work has been going, and what is unresolved. docs/resonance.md says what is kept, and what never is."""
