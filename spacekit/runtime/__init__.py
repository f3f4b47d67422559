"""Runs: what an agent reads, what it may write, and the trace that it leaves."""
