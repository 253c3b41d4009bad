"""The database: tables, migrations, and reading and writing its rows."""
