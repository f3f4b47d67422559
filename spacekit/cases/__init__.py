"""Try a Space's files on a scratch store: its cases, and the effect of a change."""
