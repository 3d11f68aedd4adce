"""Commands are understood in code, so they work with the model down and the budget spent."""
