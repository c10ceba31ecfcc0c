"""The Transformer and FIQG in Flax NNX, and Hugging Face weights in and out."""
