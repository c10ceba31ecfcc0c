"""Scoring protocols, significance tests, Best-Worst Scaling and reports."""
