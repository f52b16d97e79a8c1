/*
 * renewal.c
 *		Keeps a client supplied with access tokens.
 *
 * We keep the schedule ourselves and ignore librdkafka's requests: it would wait ten seconds after
 * any failure, and would go on offering a token that the broker has refused.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "dest/kafka/diagnosis.h"
#include "dest/kafka/renewal.h"

static void
describe_lack(const CesRenewal *renewal, CesFault *fault)
{
	ces_fault_no_token(fault, renewal->source->kind, renewal->keeper.failure);
	fault->code = CES_NO_TOKEN;
}

/* While the old token lives, this is only a warning. */
static void
note_failure(CesRenewal *renewal)
{
	if (ces_renewal_lacks_token(renewal))
	{
		describe_lack(renewal, &renewal->sender->connection_fault);
		renewal->sender->connection_faults++;
	}
	else
		describe_lack(renewal, &renewal->sender->warning);
}

static void
install_token(CesRenewal *renewal)
{
	const List *extensions = renewal->source->extensions;
	int count = list_length(extensions);
	const char **texts = palloc(count * sizeof(char *));
	int64 expiry_ms = (int64) timestamptz_to_time_t(renewal->keeper.expiry) * 1000 + 999;
	char reason[CES_FAULT_TEXT_SIZE];

	for (int i = 0; i < count; i++)
		texts[i] = list_nth(extensions, i);
	if (rd_kafka_oauthbearer_set_token(renewal->handle, renewal->keeper.token, expiry_ms, "ces",
									   texts, count, reason,
									   sizeof(reason)) != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		ces_keeper_reject(&renewal->keeper, reason);
		note_failure(renewal);
	}
	else if (renewal->sender->connection_fault.code == CES_NO_TOKEN)
		ces_fault_clear(&renewal->sender->connection_fault);
	pfree(texts);
}

/* Installs a token that has arrived, and asks for the next one when it is due.  Never waits. */
void
ces_renewal_serve(CesRenewal *renewal)
{
	switch (ces_keeper_serve(&renewal->keeper, renewal->source))
	{
		case CES_TOKEN_ARRIVED:
			install_token(renewal);
			break;
		case CES_TOKEN_FAILED:
			note_failure(renewal);
			break;
		case CES_TOKEN_REQUESTED:
			/* Without a token nothing connects, and a probe that times out should know why. */
			if (ces_renewal_lacks_token(renewal))
				describe_lack(renewal, &renewal->sender->connection_fault);
			break;
		case CES_TOKEN_NO_NEWS:
			break;
	}
}

bool
ces_renewal_lacks_token(const CesRenewal *renewal)
{
	return renewal->source != NULL && !ces_keeper_has_token(&renewal->keeper);
}
