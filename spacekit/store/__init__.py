"""The database that holds overlays and traces.

`database.Database` is the narrow interface that a driver serves. The other modules hold the SQL,
once, for every driver.
"""
