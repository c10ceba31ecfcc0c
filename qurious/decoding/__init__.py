"""Greedy search, beam search and sampling, compiled, with finished slots refilled."""
