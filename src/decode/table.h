/*
 * table.h
 *		A tracked table's shape, as consumers know it.
 */
#ifndef CES_DECODE_TABLE_H
#define CES_DECODE_TABLE_H

#include "decode/sink.h"

/* Names are in the database's encoding. */
typedef struct CesColumn
{
	char *name;
	char *type_name;   /* as format_type() spells it */
	AttrNumber number; /* in the tracked table */
	int index;		   /* position there, from 0, without dropped columns */
	int source;		   /* position in the images of the partition that stores the row */
	Oid base_type;	   /* with domains resolved */
	int32 base_typmod;
	int16 length;
	bool by_value;
	bool not_null;
	bool is_key;

	/* These tell what a stream group's options have made of the column; see event/mask.c. */
	bool hides_default;
	bool is_disguised; /* hashed or redacted */
	bool is_truncated;
	int truncated_to;
} CesColumn;

typedef struct CesTable
{
	Oid relid;
	char *database;
	char *schema;
	char *name;
	int column_count;
	CesColumn *columns;
	int key_only_count; /* the columns that follow those, and are sent in keys alone */
	int key_count;		/* 0 without a primary key, or with a deferrable one */
	int *key;			/* indexes into "columns", in the key's order */
} CesTable;

extern CesTable *ces_table_describe(Oid relid, Relation leaf);
extern Oid ces_key_index(Relation relation);
extern void ces_table_name(Oid relid, char *name, Size size);
extern int ces_table_find_column(const CesTable *table, const char *name);
extern List *ces_generation_sources(const CesColumn *column, Relation leaf);
extern bool ces_column_changed(const CesColumn *column, const CesRow *row);

static inline int
ces_described_columns(const CesTable *table)
{
	return table->column_count + table->key_only_count;
}

static inline bool
ces_image_has(const CesImage *image, const CesColumn *column)
{
	return image->absent == NULL || !image->absent[column->source];
}

#endif
