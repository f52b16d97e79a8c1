/*
 * keys.c
 *		Notes the tables whose keys in Debezium's encodings a statement may change from afar.
 *
 * Such a key may come from any unique index, and its schema shows defaults and enum labels.  No
 * other tracker cares about those, so other tables are spared the note.  stream/keys.sql judges the
 * result.
 */
#include "postgres.h"

#include "catalog/pg_constraint.h"

#include "ddl/keys.h"
#include "format/format.h"

/* Returns the members of the table whose groups have Debezium's keys. */
static List *
debezium_members(Oid relid)
{
	List *members = NIL;
	ListCell *cell;

	foreach(cell, ces_members_load(relid))
	{
		CesMember *member = lfirst(cell);
		const CesGroupConfig *group = ces_group_load(&member->group_id);

		if (group != NULL && ces_format_by_name(group->encoding)->encode_key != NULL)
			members = lappend(members, member);
	}
	return members;
}

static bool
is_in_key(const CesMember *member, AttrNumber number)
{
	Oid constraint;

	if (member->key_numbers != NIL)
		return list_member_int(member->key_numbers, number);
	return bms_is_member(number - FirstLowInvalidHeapAttributeNumber,
						 get_primary_key_attnos(member->relid, false, &constraint));
}

/* The column's default or its type's labels are about to change. */
void
ces_note_key_column(CesStatement *statement, Oid relid, AttrNumber number)
{
	ListCell *cell;

	foreach(cell, debezium_members(relid))
		if (is_in_key(lfirst(cell), number))
		{
			ces_statement_note(statement, relid, (CesIntent){.kind = CES_INTENT_UNKNOWN});
			return;
		}
}

/* The table is about to get a unique index. */
void
ces_note_new_index(CesStatement *statement, Oid relid)
{
	if (debezium_members(relid) != NIL)
		ces_statement_note(statement, relid, (CesIntent){.kind = CES_INTENT_UNKNOWN});
}
