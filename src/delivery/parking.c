/*
 * parking.c
 *		Where a group's records wait for the ids of their schemas.
 *
 * A record is made inside a decoding callback, which must not wait for a registry.  One whose id is
 * not known yet is copied here, and so are all of the group's later ones.  They have their tickets,
 * so they hold the position and count against the budget like any that are on their way.  The
 * reader goes on meanwhile, and finds the next tables' schemas.
 *
 * If the registry fails, the parked records are given up and the group is closed.  Reading the log
 * again is costly, so the group reopens only once the record that it stopped at has its ids.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "delivery/health.h"
#include "delivery/parking.h"
#include "delivery/pool.h"
#include "registry/diagnosis.h"
#include "registry/registry.h"

typedef struct Parked
{
	dlist_node link;
	CesTicket *ticket;
	int partition;
	CesRecord record; /* points only into this struct, and to what lasts as long as its topic */
	CesTransaction transaction;
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} Parked;

typedef struct CesParking
{
	CesRegistry *registry;
	dlist_head records;
	CesSpan span; /* once this is lost, so are their tickets */

	/* The record at which the group was closed, or NULL; and a copy of the ticket that it had. */
	Parked *blocker;
	CesTicket blocked_ticket;
} CesParking;

#define first_parked(parking) dlist_head_element(Parked, link, &(parking)->records)

static inline bool
label_part(CesRegistry *registry, const CesRecord *record, CesRecordPart part, bool may_ask)
{
	const char *bytes = part == CES_KEY_PART ? record->key.data : record->value.data;
	int32 id;

	if (bytes == NULL || record->schemas[part] == NULL)
		return true;
	id = ces_registry_id(registry, ((const CesTopic *) record->target)->key.name, part,
						 record->schemas[part], may_ask);
	ces_set_schema_id(unconstify(char *, bytes), id);
	return id != CES_NO_SCHEMA_ID;
}

/* Writes the ids into the record's bytes.  Returns false if it lacks any. */
static inline bool
label(CesParking *parking, const CesRecord *record, bool may_ask)
{
	bool has_key_id = label_part(parking->registry, record, CES_KEY_PART, may_ask);

	return label_part(parking->registry, record, CES_VALUE_PART, may_ask) && has_key_id;
}

/* For a record that is kept and not sent: it gets the ids that are known, and asks for none. */
void
ces_parking_label(CesGroup *group, const CesRecord *record)
{
	label(group->parking, record, false);
}

static void
drop_records(CesParking *parking)
{
	while (!dlist_is_empty(&parking->records))
		pfree(dlist_container(Parked, link, dlist_pop_head_node(&parking->records)));
	ces_registry_withdraw(parking->registry);
}

static bool
has_records(const CesGroup *group)
{
	return !dlist_is_empty(&group->parking->records) &&
		   ces_group_fate(group, group->parking->span) != CES_LOST;
}

/* The group may have lost its records with its sender. */
static inline void
drop_lost_records(CesGroup *group)
{
	if (unlikely(!dlist_is_empty(&group->parking->records)) && !has_records(group))
		drop_records(group->parking);
}

static void
drop_blocker(CesParking *parking)
{
	if (parking->blocker == NULL)
		return;
	pfree(parking->blocker);
	parking->blocker = NULL;
	ces_registry_withdraw(parking->registry);
}

static void
ask_again(CesParking *parking)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &parking->records)
		label(parking, &dlist_container(Parked, link, iterator.cur)->record, true);
}

/*
 * Call this in a transaction, whenever the group's settings have been loaded.  Whatever has
 * changed, the record that it stopped at may not have to be sent any more.
 */
void
ces_parking_configure(CesGroup *group, bool has_new_topics)
{
	CesParking *parking = group->parking;

	if (group->config->schema_registry == NULL)
		return;
	if (parking == NULL)
	{
		parking = group->parking = MemoryContextAllocZero(TopMemoryContext, sizeof(CesParking));
		parking->registry = ces_registry_create();
		dlist_init(&parking->records);
	}

	drop_lost_records(group);
	drop_blocker(parking);
	if (has_new_topics)
		ces_registry_forget(parking->registry);
	if (ces_registry_configure(parking->registry, group->config))
		ask_again(parking);
}

void
ces_parking_free(CesGroup *group)
{
	if (group->parking == NULL)
		return;
	drop_records(group->parking);
	drop_blocker(group->parking);
	ces_registry_free(group->parking->registry);
	pfree(group->parking);
	group->parking = NULL;
}

static pg_noinline void
park(CesGroup *group, CesTicket *ticket, const CesRecord *record, int partition)
{
	CesParking *parking = group->parking;
	Parked *parked =
		MemoryContextAllocHuge(TopMemoryContext, sizeof(Parked) + ces_record_size(record));

	parked->ticket = ticket;
	parked->partition = partition;
	parked->transaction = *record->transaction;
	parked->record = *record;
	parked->record.transaction = &parked->transaction;
	ces_record_move_bytes(&parked->record, parked->bytes);

	parking->span = ces_group_begin_span(group);
	dlist_push_tail(&parking->records, &parked->link);
}

/* Passes the record to the group's driver, now or later. */
void
ces_parking_send(CesGroup *group, CesTicket *ticket, const CesRecord *record, int partition)
{
	drop_lost_records(group);
	drop_blocker(group->parking);
	if (likely(label(group->parking, record, true) && dlist_is_empty(&group->parking->records)))
		group->sender->driver->send(&ticket->receipt, record, partition);
	else
		park(group, ticket, record, partition);
}

static void
send_labelled(CesGroup *group)
{
	CesParking *parking = group->parking;

	while (!dlist_is_empty(&parking->records))
	{
		Parked *parked = first_parked(parking);

		if (!label(parking, &parked->record, true))
			break;
		group->sender->driver->send(&parked->ticket->receipt, &parked->record, parked->partition);
		dlist_delete(&parked->link);
		pfree(parked);
	}
}

/*
 * Whether the driver has none of the group's records, and some are parked.  With exactly-once
 * delivery, those that it has cannot commit without these.
 */
static bool
waits_only_for_registry(const CesGroup *group)
{
	return has_records(group) && (group->once != NULL || ces_group_oldest_ticket(group) ==
															 first_parked(group->parking)->ticket);
}

static void
close_group(CesGroup *group, const CesFault *fault)
{
	CesParking *parking = group->parking;

	ces_health_fail_at(group, fault, ((CesTopic *) parking->blocker->record.target)->key.name,
					   &parking->blocked_ticket);
	drop_records(parking);
}

/* The driver has nothing to take back, so the sender and its other groups are left alone. */
static void
give_up(CesGroup *group, const CesFault *fault)
{
	CesParking *parking = group->parking;

	parking->blocker = dlist_container(Parked, link, dlist_pop_head_node(&parking->records));
	parking->blocked_ticket = *parking->blocker->ticket;
	ces_group_lose_records(group);
	close_group(group, fault);
}

/* Call this on each round, for a group that this worker reads for. */
void
ces_parking_serve(CesGroup *group, TimestampTz now)
{
	CesParking *parking = group->parking;
	const CesFault *fault;

	drop_lost_records(group);
	if (group->config->paused && dlist_is_empty(&parking->records))
		return;
	if (parking->blocker != NULL && ces_group_access(group) != CES_ACCESS_BACKING_OFF &&
		(ces_group_access(group) == CES_ACCESS_OPEN ||
		 label(parking, &parking->blocker->record, true)))
		drop_blocker(parking);

	if (!ces_registry_serve(parking->registry, now))
	{
		CesFault warning;

		ces_registry_fault_forgetful(&warning, group->config->schema_registry);
		ces_health_warn(group, &warning);
		ask_again(parking);
	}
	send_labelled(group);

	if ((fault = ces_registry_fault(parking->registry)) == NULL)
		return;
	if (parking->blocker != NULL)
		close_group(group, fault);
	else if (waits_only_for_registry(group))
		give_up(group, fault);
}

bool
ces_parking_has_records(const CesGroup *group)
{
	return group->parking != NULL && has_records(group);
}

bool
ces_parking_bars_reopening(const CesGroup *group)
{
	return group->parking != NULL && group->parking->blocker != NULL;
}

/* Returns true, and the reason, if the registry is what the group's oldest record waits for. */
bool
ces_parking_explain_stall(const CesGroup *group, CesFault *fault)
{
	if (group->parking == NULL || !waits_only_for_registry(group))
		return false;
	ces_registry_fault_silent(fault, group->config->schema_registry);
	return true;
}
