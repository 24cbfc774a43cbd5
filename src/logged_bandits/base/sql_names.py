"""Users' column names in the SQL of DuckDB and PostgreSQL."""


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
