-- Whether the loaded library is of this script's release; see version.c.  Both are NULL if it is.

CREATE FUNCTION ces_internal.version_problem() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'ces_sql_version_problem';

CREATE FUNCTION ces_internal.version_fix() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'ces_sql_version_fix';

