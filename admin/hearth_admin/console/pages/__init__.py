"""One module for each page, with the forms that are on it."""
