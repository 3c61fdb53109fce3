"""The report's figures. Each function takes an Answer and returns a matplotlib Figure."""
