"""Trained policies: loading them, exporting them and watching them play."""
