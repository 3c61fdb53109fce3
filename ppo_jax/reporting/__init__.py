"""An analysis in words, tables and figures. Imports no JAX."""
