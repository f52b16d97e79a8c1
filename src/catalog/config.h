/*
 * config.h
 *		Access to the configuration tables in schema ces.
 */
#ifndef CES_CATALOG_CONFIG_H
#define CES_CATALOG_CONFIG_H

#include "access/genam.h"
#include "utils/guc.h"
#include "utils/relcache.h"

/*
 * A scan sees what the catalogs show: inside a decoding callback, the table as it was when the
 * change was written; anywhere else, the table as it is now.  Only tables with the option
 * user_catalog_table may be scanned inside a callback.  Rows come in no particular order.
 */
typedef struct CesConfigScan
{
	Relation table;	  /* NULL if the extension is not installed */
	SysScanDesc scan; /* NULL inside a decoding callback, where all rows are read at once: */
	List *old_rows;
	int old_rows_read;
	/* Any row can be read by column name, given just these two. */
	TupleDesc descriptor;
	HeapTuple row;
} CesConfigScan;

/* The setting that lets a session write the tables; see ddl/own_tables.c. */
#define CES_ALLOW_DIRECT_WRITES "ces.allow_direct_writes"

/* The rights and search path that ces_elevate() or ces_restrict_to() replaced. */
typedef struct CesElevation
{
	Oid user;
	int security_context;
	int settings_level;
} CesElevation;

extern Oid ces_config_table(const char *name);

extern void ces_config_begin(CesConfigScan *scan, const char *table);
extern void ces_config_begin_key(CesConfigScan *scan, const char *table, RegProcedure equal,
								 Datum key);
extern bool ces_config_next(CesConfigScan *scan);
extern void ces_config_end(CesConfigScan *scan);

extern Datum ces_config_datum(CesConfigScan *scan, const char *column, bool *isnull);
extern Datum ces_config_value(CesConfigScan *scan, const char *column);
extern char *ces_config_text(CesConfigScan *scan, const char *column);
extern List *ces_config_texts(CesConfigScan *scan, const char *column);
extern List *ces_config_smallints(CesConfigScan *scan, const char *column);

extern void ces_sql_settings_apply(GucAction action);
extern void ces_elevate(CesElevation *saved);
extern void ces_end_elevation(const CesElevation *saved);
extern bool ces_is_elevated(void);
extern void ces_restrict_to(Oid role, CesElevation *saved);
extern void ces_end_restriction(const CesElevation *saved);

extern void ces_sql(const char *statement, int nargs, Oid *types, Datum *values);

#endif
