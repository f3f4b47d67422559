"""The tools that a model is offered, and the serving of its calls."""
