/*
 * mask.c
 *		Replaces the values of masked columns.
 *
 * A row is masked as soon as the filter has judged it, and the table's description says what the
 * masks make of each column.  So keys, formats and the search for changed columns never meet a true
 * value, and need not know of masks.  stream/masks.sql explains how they are stored.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/credential.h"
#include "catalog/groups.h"
#include "event/hasher.h"
#include "event/mask.h"
#include "format/value/value.h"

#define NULL_MASK "null"

typedef enum MaskKind
{
	MASK_NULL,
	MASK_REDACT,
	MASK_TRUNCATE,
	MASK_HASH,
	MASK_DIGEST
} MaskKind;

typedef struct Mask
{
	MaskKind kind;
	CesColumn column; /* as the table has it */
	CesValueWriter writer;
	int length; /* the most characters or bytes in the result */
	Datum asterisks;
	CesHasher *hasher;
} Mask;

struct CesMasker
{
	List *masks;
	int width; /* of an image */

	CesRow row;
	CesImage old;
	CesImage new;
};

/* Where two masks disagree, either may show what the other hides. */
static const char *
combine(const char *one, const char *other)
{
	if (one == NULL || other == NULL)
		return one ? one : other;
	return strcmp(one, other) == 0 ? one : NULL_MASK;
}

/* This is ces_internal.mask_of().  A partition's columns have their parent's names. */
static const char *
listed_mask(const CesMember *member, const char *name)
{
	AttrNumber number = get_attnum(member->relid, name);
	const char *mask = NULL;

	for (int i = 0; i < list_length(member->masks); i++)
		if (strcmp(list_nth(member->masked_columns, i), name) == 0 ||
			(number > 0 && list_nth_int(member->mask_numbers, i) == number))
			mask = combine(mask, list_nth(member->masks, i));
	return mask;
}

static bool
is_generated_from_masked(const CesColumn *column, const CesMember *member, Relation leaf)
{
	ListCell *cell;

	foreach(cell, ces_generation_sources(column, leaf))
		if (listed_mask(member, lfirst(cell)) != NULL)
			return true;
	return false;
}

/* Returns the column's mask under all of the members, or NULL. */
const char *
ces_mask_of(const CesColumn *column, const List *members, Relation leaf)
{
	const char *mask = NULL;
	ListCell *cell;

	foreach(cell, members)
	{
		const CesMember *member = lfirst(cell);
		const char *own;

		if (member->masks == NIL)
			continue;
		own = listed_mask(member, column->name);
		if (own == NULL && is_generated_from_masked(column, member, leaf))
			own = NULL_MASK;
		mask = combine(mask, own);
	}
	return mask;
}

static MaskKind
kind_of(const char *mask)
{
	static const char *const names[] = {[MASK_NULL] = NULL_MASK,
										[MASK_REDACT] = "redact",
										[MASK_TRUNCATE] = "truncate",
										[MASK_HASH] = "hash",
										[MASK_DIGEST] = "digest"};

	for (Size kind = 0; kind < lengthof(names); kind++)
		if (strncmp(mask, names[kind], strlen(names[kind])) == 0)
			return (MaskKind) kind;
	elog(ERROR, "unrecognized column mask \"%s\"", mask);
}

bool
ces_mask_keeps_values_apart(const char *mask)
{
	return mask == NULL || kind_of(mask) == MASK_HASH;
}

/* Returns what follows the first colon, if anything does. */
static const char *
after_colon(const char *text)
{
	const char *colon = strchr(text, ':');

	return colon ? colon + 1 : "";
}

static char *
unseal_hex(const char *hex)
{
	bytea *sealed = palloc(VARHDRSZ + strlen(hex) / 2);

	SET_VARSIZE(sealed, VARHDRSZ + hex_decode(hex, strlen(hex), VARDATA(sealed)));
	return ces_secret_unseal(sealed);
}

/* An empty name stands for the database's own secret. */
static CesText
open_secret(const List *members, const char *name)
{
	char *secret = NULL;
	ListCell *cell;

	if (*name == '\0')
		return (CesText){ces_derive_secret("column masks"), CES_DERIVED_SECRET_BYTES};

	foreach(cell, members)
	{
		const List *secrets = ((const CesMember *) lfirst(cell))->mask_secrets;

		for (int i = 0; secret == NULL && i < list_length(secrets); i += 2)
			if (strcmp(list_nth(secrets, i), name) == 0)
				secret = unseal_hex(list_nth(secrets, i + 1));
	}
	if (secret == NULL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("cannot open mask secret \"%s\"", name),
						errhint("Remove the table from the group, and add it again.")));
	return ces_name_text(secret);
}

static bool
is_plain_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID;
}

/* Returns the n of varchar(n) or char(n), and INT_MAX for any other type. */
static int
declared_length(const CesColumn *column)
{
	if (is_plain_string(column->base_type) && column->base_typmod >= VARHDRSZ)
		return column->base_typmod - VARHDRSZ;
	return INT_MAX;
}

static Mask *
make_mask(const char *text, const CesColumn *column, const List *members)
{
	Mask *mask = palloc0(sizeof(Mask));
	const char *argument = after_colon(text);

	mask->kind = kind_of(text);
	mask->column = *column;
	ces_value_writer_init(&mask->writer, column);

	switch (mask->kind)
	{
		case MASK_NULL:
			break;
		case MASK_REDACT:
			mask->asterisks = DirectFunctionCall2(repeat, CStringGetTextDatum("*"),
												  Int32GetDatum(pg_strtoint32(argument)));
			break;
		case MASK_TRUNCATE:
			mask->length = pg_strtoint32(argument);
			break;
		case MASK_HASH:
			mask->hasher = ces_hasher_keyed(open_secret(members, argument));
			mask->length = INT_MAX;
			break;
		case MASK_DIGEST:
			mask->hasher = ces_hasher_salted(pnstrdup(argument, strcspn(argument, ":")),
											 open_secret(members, after_colon(argument)));
			/* Debezium cuts a digest, so that it still fits its column. */
			mask->length = declared_length(column);
			break;
	}
	return mask;
}

static bool
has_labels(Oid type)
{
	Oid element = get_element_type(type);

	return OidIsValid(element) ? has_labels(getBaseType(element)) : type_is_enum(type);
}

/* A column that is always NULL keeps its type, unless a schema would list that type's values. */
static bool
keeps_type(const Mask *mask)
{
	Oid type = mask->column.base_type;

	if (mask->kind == MASK_TRUNCATE)
		return type == BYTEAOID || is_plain_string(type);
	return mask->kind == MASK_NULL && !has_labels(type);
}

static void
describe_masked(CesColumn *column, const Mask *mask)
{
	column->hides_default = true;
	column->not_null &= mask->kind != MASK_NULL;
	column->is_disguised = mask->kind != MASK_NULL && mask->kind != MASK_TRUNCATE;
	column->is_truncated = mask->kind == MASK_TRUNCATE && mask->length < declared_length(column);
	column->truncated_to = mask->length;

	if (keeps_type(mask))
		return;
	column->type_name = "text";
	column->base_type = TEXTOID;
	column->base_typmod = -1;
	column->length = -1;
	column->by_value = false;
}

/* Changes the table's masked columns to what will be sent.  Returns NULL if it has none. */
CesMasker *
ces_masker_create(CesTable *table, const List *members, Relation leaf)
{
	int width = RelationGetNumberOfAttributes(leaf);
	List *masks = NIL;
	CesMasker *masker;

	for (int i = 0; i < ces_described_columns(table); i++)
	{
		const char *mask = ces_mask_of(&table->columns[i], members, leaf);

		if (mask == NULL)
			continue;
		masks = lappend(masks, make_mask(mask, &table->columns[i], members));
		describe_masked(&table->columns[i], llast(masks));
	}
	if (masks == NIL)
		return NULL;

	masker = palloc(sizeof(CesMasker));
	*masker = (CesMasker){.masks = masks,
						  .width = width,
						  .old = {.values = palloc(width * sizeof(Datum)), .nulls = palloc(width)},
						  .new = {.values = palloc(width * sizeof(Datum)), .nulls = palloc(width)}};
	return masker;
}

static Datum
make_varlena(const char *data, Size length)
{
	return PointerGetDatum(cstring_to_text_with_len(data, (int) length));
}

/* Characters are counted in UTF-8, since a database of SQL_ASCII would let us cut one. */
static Datum
truncate_value(Mask *mask, Datum value)
{
	CesText whole;
	Size end = 0;
	const char *converted;

	if (mask->column.base_type == BYTEAOID)
	{
		whole = ces_stored_bytes(value);
		return make_varlena(whole.data, Min(whole.length, (Size) mask->length));
	}

	whole = ces_value_text(&mask->writer, value);
	for (int count = 0; count < mask->length && end < whole.length; count++)
		end += pg_utf_mblen((const unsigned char *) whole.data + end);
	end = Min(end, whole.length);
	if (GetDatabaseEncoding() == PG_UTF8)
		return make_varlena(whole.data, end);

	converted = pg_any_to_server(pnstrdup(whole.data, end), (int) end, PG_UTF8);
	return make_varlena(converted, strlen(converted));
}

/* We hash a value's text, so that equal values can be joined though their types differ. */
static Datum
hash_value(Mask *mask, Datum value)
{
	char space[CES_PLAIN_VALUE_SIZE];
	char hex[CES_MAX_HASH_LENGTH];
	CesText input = ces_value_text_in(space, &mask->writer, value);
	int length;

	if (mask->kind == MASK_HASH && mask->column.base_type == BPCHAROID)
		while (input.length > 0 && input.data[input.length - 1] == ' ')
			input.length--;
	length = (int) (ces_put_hash(hex, mask->hasher, input) - hex);
	return make_varlena(hex, Min(length, mask->length));
}

/* As in Debezium, asterisks stand for a NULL too. */
static void
apply(Mask *mask, CesImage *image)
{
	Datum *value = &image->values[mask->column.source];
	bool *isnull = &image->nulls[mask->column.source];

	if (mask->kind == MASK_REDACT)
	{
		*value = mask->asterisks;
		*isnull = false;
	}
	else if (mask->kind == MASK_NULL || *isnull || !ces_image_has(image, &mask->column))
	{
		*value = (Datum) 0;
		*isnull = true;
	}
	else
		*value =
			mask->kind == MASK_TRUNCATE ? truncate_value(mask, *value) : hash_value(mask, *value);
}

static const CesImage *
copy_image(CesImage *copy, const CesImage *image, int width)
{
	if (image == NULL)
		return NULL;
	memcpy(copy->values, image->values, width * sizeof(Datum));
	memcpy(copy->nulls, image->nulls, width);
	copy->absent = image->absent;
	return copy;
}

/* The result lasts until the next call, or until the current memory context is emptied. */
const CesRow *
ces_mask_row(CesMasker *masker, const CesRow *row)
{
	bool has_both_whole = row->old && row->new && !row->old->absent && !row->new->absent;
	ListCell *cell;

	masker->row = *row;
	masker->row.old = copy_image(&masker->old, row->old, masker->width);
	masker->row.new = copy_image(&masker->new, row->new, masker->width);

	foreach(cell, masker->masks)
	{
		Mask *mask = lfirst(cell);
		int source = mask->column.source;

		if (row->old)
			apply(mask, &masker->old);
		if (has_both_whole && !ces_column_changed(&mask->column, row))
		{
			masker->new.values[source] = masker->old.values[source];
			masker->new.nulls[source] = masker->old.nulls[source];
		}
		else if (row->new)
			apply(mask, &masker->new);
	}
	return &masker->row;
}
