"""From scores to estimates and verdicts. Imports no JAX."""
