/*
 * diagnosis.h
 *		Explains librdkafka's errors to an operator, under SQL Server's numbers.
 */
#ifndef CES_DEST_KAFKA_DIAGNOSIS_H
#define CES_DEST_KAFKA_DIAGNOSIS_H

#include "dest/destination.h"
#include "dest/kafka/library.h"

/* Our own code for the lack of an access token, well below librdkafka's codes. */
#define CES_NO_TOKEN ((rd_kafka_resp_err_t) -1002)

extern void ces_kafka_fault(CesFault *fault, CesFaultClass class, rd_kafka_resp_err_t code,
							const char *text);
extern void ces_kafka_record_fault(CesFault *fault, rd_kafka_resp_err_t code,
								   const CesTopicSettings *topic);
extern void ces_kafka_creation_fault(CesFault *fault, rd_kafka_resp_err_t code, const char *text);

#endif
