/*
 * statement.h
 *		Collects what a DDL statement does to tracked tables, for the guards in SQL.
 */
#ifndef CES_DDL_STATEMENT_H
#define CES_DDL_STATEMENT_H

#include "nodes/pg_list.h"
#include "utils/hsearch.h"

/* What is about to happen to a table, or has just happened.  changes.sql reads the names. */
typedef enum CesIntentKind
{
	CES_INTENT_UNKNOWN, /* comparing the table's shapes will tell */

	/* These are about a column, and each is worse than the one before. */
	CES_INTENT_RETYPE_COLUMN,	 /* its values are kept */
	CES_INTENT_RESPELL_SCHEMA,	 /* in a key or a copy, its Debezium schema changes */
	CES_INTENT_RESPELL_DEBEZIUM, /* in a key or a copy, Debezium spells its values anew */
	CES_INTENT_RESPELL_TEXT,	 /* in a key or a copy, the text of a value changes */
	CES_INTENT_REWRITE_COLUMN,	 /* a value changes */

	CES_INTENT_DROP_INDEX,
	CES_INTENT_DROP,
	CES_INTENT_WEAKEN_IDENTITY,
	CES_INTENT_SET_UNLOGGED,
	CES_INTENT_LEAVE_HEAP,
	CES_INTENT_DETACH,
	CES_INTENT_DETACH_CONCURRENTLY,
	CES_INTENT_FINISH_DETACHING,
	CES_INTENT_ATTACHED,
	CES_INTENT_TRUNCATED
} CesIntentKind;

typedef struct CesIntent
{
	CesIntentKind kind;
	const char *subject; /* a column or an index */
	Oid new_type;
	int32 new_typmod;
} CesIntent;

typedef struct CesStatement
{
	MemoryContext memory; /* outlasts the commits inside CONCURRENTLY */
	Oid extension;		  /* InvalidOid once the statement begins to drop ces */
	const char *source;
	int length;
	text *text_value;	 /* made of those two when first needed */
	bool drops_indexes;	 /* it is DROP INDEX */
	bool alters_tracked; /* if so, the guards leave word even of a table with no note */
	const char *publication;
	char *filter_note; /* what row filters named before a rename, or NULL */
	List *notes;	   /* jsonb */
	List *truncated;   /* these two hold tables that are noted at the end */
	List *attached;
	List *emptied;	  /* tables whose rows were deleted ahead of their truncation */
	List *reshaped;	  /* relations, tracked or not, that gained or lost a column */
	List *touched;	  /* for patterns.c: relations that were made or altered, */
	List *reparented; /* those that gained or lost a parent, */
	List *dropped;	  /* and tables that are gone */
	int unused_count; /* how many of "truncated" are ces_is_unused_joiner() */
	bool renames;	  /* it is RENAME or SET SCHEMA */
	Oid new_schema;	  /* of SET SCHEMA */
	HTAB *lost_names; /* see names.c; NULL if there are none */
} CesStatement;

/* Carries a statement out. */
typedef void (*CesStatementBody)(CesStatement *statement, void *argument);

/* The innermost statement that is being guarded, or NULL. */
extern CesStatement *ces_current_statement;

extern bool ces_has_guards(void);
extern void ces_guard_statement(const char *source, int length, CesStatementBody body,
								void *argument);
extern void ces_statement_note(CesStatement *statement, Oid relid, CesIntent intent);
extern void ces_statement_note_filters(CesStatement *statement);
extern void ces_statement_release_columns(CesStatement *statement, List *columns,
										  const char *label);
extern void ces_statement_list_naming_columns(CesStatement *statement, Oid relid);
extern void ces_statement_remember(CesStatement *statement, List **list, Oid relid);
extern void ces_statement_end_tracking(CesStatement *statement);

extern bool ces_is_tracked(Oid relid);
extern bool ces_is_tracked_by_name(Oid relid);

#endif
