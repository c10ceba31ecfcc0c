"""From records to batches: vocabularies, formatting, the token cache, packing and the batch stream."""
