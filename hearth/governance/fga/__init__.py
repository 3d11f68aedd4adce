"""OpenFGA: its modelling language, an evaluator for it, and the client of a real server."""
