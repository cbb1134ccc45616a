"""What the features of an image are, and what hiding one means."""
