"""Batch inference: what is made of each record, and the files that it is written to."""
