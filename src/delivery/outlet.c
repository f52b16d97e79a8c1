/*
 * outlet.c
 *		Takes the encoder's records, and passes them to their groups' senders.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "common/heap.h"
#include "delivery/aside.h"
#include "delivery/budget.h"
#include "delivery/obstacle.h"
#include "delivery/outlet.h"
#include "delivery/parking.h"
#include "delivery/pool.h"
#include "delivery/roster.h"
#include "delivery/round.h"
#include "event/encoder.h"

/* A partition's next batch goes only once we have seen the last one arrive, so we look often. */
#define BYTES_PER_POLL (128 * 1024)

static CesChannel *
find_channel(CesOutlet *outlet, const CesGroupConfig *config)
{
	return &ces_roster_obtain((CesDelivery *) outlet, config)->channel;
}

static void *
find_topic(CesChannel *channel, const CesTable *table)
{
	CesGroup *group = ces_group_of_channel(channel);

	return group->config ? ces_topic_obtain(group, table->schema, table->name) : NULL;
}

static void *
find_side_topic(CesChannel *channel, CesSideTopic side)
{
	CesGroup *group = ces_group_of_channel(channel);

	return group->config ? ces_topic_obtain_side(group, side) : NULL;
}

static CesRowVerdict
begin_row(CesChannel *channel, const CesTransaction *transaction, Oid relid)
{
	CesGroup *group = ces_group_of_channel(channel);
	CesRowId row = {transaction->commit_lsn, channel->rows};

	if (!ces_group_needs_commit(group, transaction->commit_lsn) ||
		(unlikely(group->set_aside != NIL) && ces_aside_skips_row(group, relid, row, false)))
		return CES_ROW_SKIPPED;
	if (unlikely(group->obstacles != NIL) && ces_obstacle_bars_row(group, row))
		return CES_ROW_BARRED;

	ces_group_note_work(group, relid, row, channel->sequence + 1);
	ces_work->in_row = true;
	return CES_ROW_TAKEN;
}

/* The group stops only now, so that it still delivers the event before the barred row. */
static void
stop_at_row(CesChannel *channel, const CesTransaction *transaction)
{
	ces_obstacle_stop_group(ces_group_of_channel(channel), transaction);
}

static bool
wants_event(CesChannel *channel, const CesTransaction *transaction, int64 sequence)
{
	return ces_group_takes_event(ces_group_of_channel(channel), transaction, sequence);
}

/*
 * Returns among how many partitions the record's event is placed, or 0 if the group cannot take it.
 * The topic may gain some between two segments, which must not part for that.
 */
static int
count_partitions(CesDelivery *delivery, CesGroup *group, const CesRecord *record)
{
	CesTopic *topic = record->target;

	if (record->segment <= 1)
		topic->event_partition_count =
			ces_budget_await_partition_count(delivery, group, topic, record->to_all_partitions)
				? ces_pool_writer(topic)->partition_count
				: 0;
	return topic->event_partition_count;
}

/* Any wait may leave the group with a new sender, which has yet to count the partitions. */
static bool
send_to_partition(CesDelivery *delivery, CesGroup *group, const CesRecord *record, int partition)
{
	CesTopic *topic = record->target;

	/* A topic that has been made anew may have fewer. */
	return ces_budget_await_partition_count(delivery, group, topic, false) &&
		   ces_pool_send(group, record,
						 Min(partition, ces_pool_writer(topic)->partition_count - 1));
}

static bool
send_to_all_partitions(CesDelivery *delivery, CesGroup *group, const CesRecord *record)
{
	int count = count_partitions(delivery, group, record);
	CesRecord copy = *record;

	for (int partition = 0; partition < count; partition++)
	{
		copy.completes_event = record->completes_event && partition == count - 1;
		if (!send_to_partition(delivery, group, &copy, partition))
			return false;
	}
	return count > 0;
}

static bool
send_segment(CesDelivery *delivery, CesGroup *group, const CesRecord *record)
{
	int count = count_partitions(delivery, group, record);

	Assert(record->key.data != NULL);
	return count > 0 &&
		   send_to_partition(delivery, group, record,
							 group->connection->driver->partition_of(record->key, count));
}

/* Returns false if the group cannot take the record. */
static inline bool
choose_codec(CesDelivery *delivery, CesGroup *group, const CesRecord *record)
{
	ces_codec_observe(&group->codec, record->value);
	return likely(group->sender == NULL ||
				  group->sender->tuning.skips_compression == ces_group_skips_compression(group)) ||
		   ces_budget_change_sender(delivery, group);
}

static inline bool
deliver(CesDelivery *delivery, CesGroup *group, const CesRecord *record)
{
	if (unlikely(group->set_aside != NIL) && ces_aside_drops_record(group, record))
		return true;

	/* A new topic's records wait for a round to ask for its partitions. */
	if (unlikely(((CesTopic *) record->target)->writer == NULL))
	{
		ces_topic_use(record->target);
		ces_round_request(delivery);
	}

	delivery->bytes_since_poll += record->key.length + record->value.length;
	if (delivery->bytes_since_poll >= BYTES_PER_POLL)
	{
		ces_round_poll(delivery, group);
		ces_budget_make_room(group);
	}

	if (!choose_codec(delivery, group, record) || !ces_budget_admit(delivery, group))
		return false;
	if (unlikely(group->set_aside != NIL) && group->parking != NULL)
		ces_parking_label(group, record);
	if (unlikely(group->set_aside != NIL) && ces_aside_take(group, record))
		return true;
	if (unlikely(record->to_all_partitions))
		return send_to_all_partitions(delivery, group, record);
	if (unlikely(record->segment > 0))
		return send_segment(delivery, group, record);
	return ces_pool_send(group, record, CES_ANY_PARTITION);
}

/* Waits for room if need be.  Returns false if the group cannot take the record. */
bool
ces_delivery_send(CesDelivery *delivery, CesGroup *group, const CesRecord *record)
{
	bool is_taken;

	ces_work->is_suspended = true;
	is_taken = deliver(delivery, group, record);
	ces_work->is_suspended = false;
	return is_taken;
}

static void
send_record(CesOutlet *outlet, CesChannel *channel, const CesRecord *record)
{
	CesGroup *group = ces_group_of_channel(channel);

	if (!ces_delivery_send((CesDelivery *) outlet, group, record))
		ces_group_miss_event(group, record->transaction);
}

/* It has no groups until ces_roster_reload(). */
CesDelivery *
ces_delivery_create(CesStatus *status, CesRole role)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	CesDelivery *delivery = palloc0(sizeof(CesDelivery));

	delivery->outlet = (CesOutlet){.channel = find_channel,
								   .target = find_topic,
								   .side_target = find_side_topic,
								   .begin_row = begin_row,
								   .stop_at_row = stop_at_row,
								   .wants = wants_event,
								   .send = send_record};
	delivery->status = status;
	delivery->role = role;
	delivery->sink = ces_encoder_create(&delivery->outlet);
	ces_roster_init(delivery);

	ces_heap_keep_freed();
	MemoryContextSwitchTo(previous);
	return delivery;
}
