"""The demo: a synthetic corpus, and the three stages run on it."""
