"""Proposals as a person sees them, and the decisions on them: `space.review`."""
