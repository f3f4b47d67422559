"""Move data into a store or out of it: exports, imports, copies and files of facts."""
