"""Work on the files of a Space: validate, edit, watch, diff, blame and pack."""
