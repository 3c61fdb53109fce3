"""The user's own classes: finding them, telling their versions apart, and running stored copies."""
