"""Many inputs: reading them, explaining them on one machine or many, and what the model has learned."""
