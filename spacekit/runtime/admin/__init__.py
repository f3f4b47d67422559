"""What a person does with a store: look, correct, undo, erase and prune; notebooks and tokens."""
