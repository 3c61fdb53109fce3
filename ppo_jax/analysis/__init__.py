"""From results to an answer: statistics, figures and the report. Imports no JAX."""
