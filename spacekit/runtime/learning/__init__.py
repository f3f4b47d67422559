"""`learn`: from a conversation to changes of the write set, as a model decides them."""
