"""The two projects beside this file, as the commands that migrate a database step by step."""

import sys
from pathlib import Path

from harness import programs

HERE = Path(__file__).parent


def migrations(folder):
    return sorted(path.stem for path in (HERE / folder).glob("0*.py"))


def django(*arguments):
    return ["django", *arguments, "--settings=settings", f"--pythonpath={HERE / 'django_project'}"]


def alembic(*arguments):
    return ["alembic", "-c", HERE / "alembic_project/alembic.ini", *arguments]


# Each maps a step's name to its command.  Django's own applications have migrations too.
DJANGO = {
    "contenttypes_initial": django("migrate", "contenttypes", "0001"),
    "auth_initial": django("migrate", "auth", "0001"),
    "auth": django("migrate", "auth"),
    **{
        name: django("migrate", "shop", name)
        for name in migrations("django_project/shop/migrations")
    },
    "flush": django("flush", "--noinput", "--traceback"),
}
ALEMBIC = {name: alembic("upgrade", name) for name in migrations("alembic_project/versions")}

# Other rows in these would confuse the tools.
BOOKKEEPING = ["alembic_version", "auth_permission", "django_content_type", "django_migrations"]


def run(db, command):
    programs.run([sys.executable, "-m", *command], env=db.cluster.environment(db.name))
