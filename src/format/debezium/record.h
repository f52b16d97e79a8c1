/*
 * record.h
 *		What the keys and values of a table's records consist of.
 *
 * Each field of these two schemas has an origin, which tells an encoding how to get its value for
 * an event.  So an encoding knows nothing of envelopes or of flattening, and can spell whatever is
 * constant just once.
 */
#ifndef CES_FORMAT_DEBEZIUM_RECORD_H
#define CES_FORMAT_DEBEZIUM_RECORD_H

#include "format/debezium/notice.h"
#include "format/debezium/type.h"

typedef struct CesDebeziumTable
{
	const CesTable *table;
	CesDebeziumSettings settings;
	CesDebeziumType **types; /* these two are indexed like table->columns */
	CesConnectField *columns;

	/* A column that is not inside one of the two rows is that of ces_event_subject(). */
	CesConnectSchema key; /* has no fields if the table has no key */
	CesConnectSchema value;
	CesConnectSchema row; /* as it is in the envelope */
} CesDebeziumTable;

extern CesDebeziumTable *ces_debezium_table(const CesTableView *view);
extern void ces_debezium_check_options(const List *chosen);

extern bool ces_debezium_has_value(const CesDebeziumTable *model, const CesEvent *event,
								   CesMessage *message);

extern CesConnectValue ces_debezium_absent_column(const CesDebeziumTable *model,
												  const CesEventImage *image, int index);
extern CesConnectValue ces_debezium_fact(CesFieldOrigin origin, const CesEvent *event, char *space);

/* For this and ces_debezium_fact(), "space" is as for a CesDebeziumConverter. */
static inline CesConnectValue
ces_debezium_column(const CesDebeziumTable *model, const CesEventImage *image, int index,
					char *space)
{
	int source = model->table->columns[index].source;
	CesDebeziumType *type = model->types[index];

	Assert(image != NULL && image->limited == NULL);
	if (unlikely(!ces_event_image_shows(image, index)))
		return ces_debezium_absent_column(model, image, index);
	if (image->nulls[source])
		return ces_connect_null();
	return type->convert(type, image->values[source], space);
}

/* The value of CES_FROM_LSN.  A snapshot's row has none of its own. */
static inline XLogRecPtr
ces_debezium_lsn(const CesEvent *event)
{
	const CesTransaction *transaction = &event->stamp->transaction;

	return transaction->snapshot_id ? transaction->commit_lsn : event->lsn;
}

#endif
