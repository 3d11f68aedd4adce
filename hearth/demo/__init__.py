"""`hearth demo`: invented talk, run through the real pipeline with a scripted model."""
