"""Tasks and routines, as Postgres records them, and the taking of a step. Temporal only decides when."""
