"""Readers that stream each corpus, in the formats people have it in, as plain records."""
