"""SQLite and PostgreSQL behind `database.Database`, and the choice between them."""
