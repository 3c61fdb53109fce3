"""From what a user gave to the full settings of a run."""
