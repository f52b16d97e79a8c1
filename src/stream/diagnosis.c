/*
 * diagnosis.c
 *		Explains librdkafka's errors to an operator, under SQL Server's numbers.
 */
#include "postgres.h"

#include "stream/diagnosis.h"

CesDiagnosis
ces_diagnose(const CesFault *fault)
{
	switch (fault->code)
	{
		case RD_KAFKA_RESP_ERR__TRANSPORT:
		case RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN:
		case RD_KAFKA_RESP_ERR__RESOLVE:
		case RD_KAFKA_RESP_ERR__TIMED_OUT:
			return (CesDiagnosis){23679, "could not reach the destination",
								  "Check the host and port, the broker, and any firewall between."};
		case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
		case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
			return (
				CesDiagnosis){23680, "the topic does not exist",
							  "Create it, or correct the location with ces.alter_stream_group()."};
		case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
		case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
			return (CesDiagnosis){
				CES_ERROR_TOO_LARGE, "the destination refused a record as too large",
				"Raise the topic's limit, or lower max_message_size_kb with ces.alter_stream_group()."};
		case RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE:
			return (CesDiagnosis){CES_ERROR_NO_ACKNOWLEDGEMENT,
								  "the destination is not acknowledging events",
								  "Check the health and the load of the broker."};
		case RD_KAFKA_RESP_ERR_THROTTLING_QUOTA_EXCEEDED:
		case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
			return (CesDiagnosis){23682, "the destination is throttling the stream",
								  "Nothing is lost. Add throughput units, or raise the quota."};
		default:
			return (CesDiagnosis){23678, "could not send events", "They will be sent again."};
	}
}
