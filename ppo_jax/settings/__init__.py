"""How a setting is declared on a part, and read from text."""
