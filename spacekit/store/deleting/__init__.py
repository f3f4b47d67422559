"""The SQL that deletes for good, and the records that it leaves."""
