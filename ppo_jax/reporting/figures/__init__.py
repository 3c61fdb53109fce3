"""The report's figures. Each function takes an Analysis and returns a matplotlib Figure."""
