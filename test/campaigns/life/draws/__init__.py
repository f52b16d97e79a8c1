"""What can happen to a database. Importing a module lists its draws and actions."""

from . import faults, maintenance, migrations, routines, schemas, writes

__all__ = ["faults", "maintenance", "migrations", "routines", "schemas", "writes"]
