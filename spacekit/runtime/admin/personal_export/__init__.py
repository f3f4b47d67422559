"""One person's export: all that an erasure of their context would take."""
