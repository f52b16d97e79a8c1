"""What can happen to a database. Importing a module lists its draws and actions."""

from . import documents, faults, maintenance, migrations, routines, schemas, writes

__all__ = ["documents", "faults", "maintenance", "migrations", "routines", "schemas", "writes"]
