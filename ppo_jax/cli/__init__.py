"""The command line: arguments in, library calls, terminal out."""
