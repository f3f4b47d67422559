"""Find what is wrong with a Space's files, once or after each change."""
