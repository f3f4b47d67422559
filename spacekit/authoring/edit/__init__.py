"""Change the files of a Space, and keep every byte that the change is not about."""
