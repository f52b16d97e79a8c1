/*
 * config.c
 *		Access to the configuration tables in schema ces.
 *
 * Columns are found by name, because a lagging reader may meet a table as an earlier version of
 * the extension defined it.  A column that is not there reads as NULL.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_index.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/config.h"
#include "catalog/history.h"

/* Older minor releases lack this setting. */
#define RESTRICTED_KINDS "restrict_nonsystem_relation_kind"

/* Returns InvalidOid if the extension is not installed: anyone may then own a schema "ces". */
Oid
ces_config_table(const char *name)
{
	Oid schema = get_namespace_oid("ces", true);

	if (!OidIsValid(schema) || !OidIsValid(get_extension_oid("ces", true)))
		return InvalidOid;
	return get_relname_relid(name, schema);
}

/* A valid index that the table's first column leads, or InvalidOid. */
static Oid
find_key_index(Relation table)
{
	List *indexes = RelationGetIndexList(table);
	Oid result = InvalidOid;

	for (int i = 0; i < list_length(indexes) && !OidIsValid(result); i++)
	{
		Oid index = list_nth_oid(indexes, i);
		HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
		Form_pg_index form;

		if (!HeapTupleIsValid(row))
			continue;
		form = (Form_pg_index) GETSTRUCT(row);
		if (form->indisunique && form->indisvalid && form->indkey.values[0] == 1)
			result = index;
		ReleaseSysCache(row);
	}
	list_free(indexes);
	return result;
}

static void
begin_scan(CesConfigScan *scan, const char *name, ScanKey key)
{
	Oid relid = ces_config_table(name);
	Relation table = OidIsValid(relid) ? try_table_open(relid, AccessShareLock) : NULL;

	*scan = (CesConfigScan){.table = table};
	if (table == NULL)
		return;

	scan->descriptor = RelationGetDescr(table);
	if (HistoricSnapshotActive())
		scan->old_rows = ces_history_rows(table, key);
	else
	{
		Oid index = key ? find_key_index(table) : InvalidOid;

		scan->scan = systable_beginscan(table, index, OidIsValid(index), NULL, key ? 1 : 0, key);
	}
}

void
ces_config_begin(CesConfigScan *scan, const char *table)
{
	begin_scan(scan, table, NULL);
}

/* Scans the rows whose first column, which must also lead the table's key, equals "key". */
void
ces_config_begin_key(CesConfigScan *scan, const char *table, RegProcedure equal, Datum key)
{
	ScanKeyData scan_key;

	ScanKeyInit(&scan_key, 1, BTEqualStrategyNumber, equal, key);
	begin_scan(scan, table, &scan_key);
}

bool
ces_config_next(CesConfigScan *scan)
{
	if (scan->scan != NULL)
		scan->row = systable_getnext(scan->scan);
	else if (scan->old_rows_read < list_length(scan->old_rows))
		scan->row = list_nth(scan->old_rows, scan->old_rows_read++);
	else
		scan->row = NULL;
	return scan->row != NULL;
}

void
ces_config_end(CesConfigScan *scan)
{
	if (scan->scan != NULL)
		systable_endscan(scan->scan);
	list_free_deep(scan->old_rows);
	if (scan->table != NULL)
		table_close(scan->table, AccessShareLock);
}

/* A value passed by reference lasts until the scan moves on. */
Datum
ces_config_datum(CesConfigScan *scan, const char *column, bool *isnull)
{
	int number = SPI_fnumber(scan->descriptor, column);

	*isnull = true;
	return number > 0 ? SPI_getbinval(scan->row, scan->descriptor, number, isnull) : (Datum) 0;
}

/* NULL reads as zero. */
Datum
ces_config_value(CesConfigScan *scan, const char *column)
{
	bool isnull;
	Datum value = ces_config_datum(scan, column, &isnull);

	return isnull ? (Datum) 0 : value;
}

char *
ces_config_text(CesConfigScan *scan, const char *column)
{
	Datum value = ces_config_value(scan, column);

	return value ? TextDatumGetCString(value) : NULL;
}

/* The elements of a text[] column, as a list of C strings. */
List *
ces_config_texts(CesConfigScan *scan, const char *column)
{
	Datum value = ces_config_value(scan, column);
	List *result = NIL;
	Datum *elements;
	int count;

	if (!value)
		return NIL;
	deconstruct_array(DatumGetArrayTypeP(value), TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL,
					  &count);
	for (int i = 0; i < count; i++)
		result = lappend(result, TextDatumGetCString(elements[i]));
	return result;
}

/* The elements of a smallint[] column, as a list of integers. */
List *
ces_config_smallints(CesConfigScan *scan, const char *column)
{
	Datum value = ces_config_value(scan, column);
	ArrayType *numbers = value ? DatumGetArrayTypeP(value) : NULL;
	List *result = NIL;

	for (int i = 0; numbers && i < ArrayGetNItems(ARR_NDIM(numbers), ARR_DIMS(numbers)); i++)
		result = lappend_int(result, ((int16 *) ARR_DATA_PTR(numbers))[i]);
	return result;
}

/* Fixes the settings that decide what the extension's own SQL means. */
void
ces_sql_settings_apply(GucAction action)
{
	static const char *const settings[][2] = {
		{"search_path", "pg_catalog, pg_temp"}, {"standard_conforming_strings", "on"},
		{"transform_null_equals", "off"},		{"array_nulls", "on"},
		{"quote_all_identifiers", "off"},
	};

	for (Size i = 0; i < lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION, action, true,
						  0, false);
}

static void
allow_direct_writes(const char *value)
{
	/* The setting exists only if we were preloaded. */
	if (GetConfigOption(CES_ALLOW_DIRECT_WRITES, true, false) != NULL)
		set_config_option(CES_ALLOW_DIRECT_WRITES, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE,
						  true, 0, false);
}

/*
 * Becomes a superuser with a safe search path, to run the extension's own SQL.  An abort undoes
 * this by itself.
 */
void
ces_elevate(CesElevation *saved)
{
	GetUserIdAndSecContext(&saved->user, &saved->security_context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID,
						   saved->security_context | SECURITY_LOCAL_USERID_CHANGE);
	saved->settings_level = NewGUCNestLevel();
	ces_sql_settings_apply(GUC_ACTION_SAVE);
	allow_direct_writes("on");

	/* pg_dump forbids views, ours too, and reaches us through a change table's policy. */
	if (GetConfigOption(RESTRICTED_KINDS, true, false) != NULL)
		set_config_option(RESTRICTED_KINDS, "", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
						  0, false);
}

void
ces_end_elevation(const CesElevation *saved)
{
	AtEOXact_GUC(true, saved->settings_level);
	SetUserIdAndSecContext(saved->user, saved->security_context);
}

/*
 * Takes on a role, as ANALYZE does, to run code that a user may have written.  An abort undoes this
 * by itself.
 */
void
ces_restrict_to(Oid role, CesElevation *saved)
{
	/* The role can be an argument from SQL, so a stray grant must not be enough to get here. */
	if (!superuser())
		elog(ERROR, "only a superuser may take on another role");

	GetUserIdAndSecContext(&saved->user, &saved->security_context);
	saved->settings_level = NewGUCNestLevel();
	allow_direct_writes("off");
	SetUserIdAndSecContext(role, saved->security_context | SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION);
}

/* Settings are undone as by an abort.  Otherwise a SET in the user's code would outlast it. */
void
ces_end_restriction(const CesElevation *saved)
{
	AtEOXact_GUC(false, saved->settings_level);
	SetUserIdAndSecContext(saved->user, saved->security_context);
}

/* Whether the extension's own SQL is running, after ces_elevate(). */
bool
ces_is_elevated(void)
{
	return InLocalUserIdChange() && GetUserId() == BOOTSTRAP_SUPERUSERID &&
		   strcmp(GetConfigOption(CES_ALLOW_DIRECT_WRITES, false, false), "on") == 0;
}

/* Runs one statement; the caller is connected to SPI and finds any rows in SPI_tuptable. */
void
ces_sql(const char *statement, int nargs, Oid *types, Datum *values)
{
	int result = SPI_execute_with_args(statement, nargs, types, values, NULL, false, 0);

	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", statement, SPI_result_code_string(result));
}
