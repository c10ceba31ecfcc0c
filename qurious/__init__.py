"""Question-generation pretraining, fine-tuning and evaluation in JAX."""
