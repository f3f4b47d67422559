"""What a person does to a store. Runs use none of it."""
