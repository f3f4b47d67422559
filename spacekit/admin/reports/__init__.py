"""Read what happened: traces, conversations, figures and insights."""
