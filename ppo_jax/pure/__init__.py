"""The algorithm as its callers meet it: compiled, checked, and for the platform at hand."""
