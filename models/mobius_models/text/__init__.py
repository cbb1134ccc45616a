"""What the features of a text are, and what hiding one means."""
