"""Every choice in the algorithm as a small class. Subclass these, or copy them."""
