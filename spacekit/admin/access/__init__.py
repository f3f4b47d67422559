"""Bearer tokens, and the rights that each gives."""
