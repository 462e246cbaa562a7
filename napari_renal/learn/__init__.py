"""Training data, training and evaluation."""
