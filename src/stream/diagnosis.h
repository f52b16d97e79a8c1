/*
 * diagnosis.h
 *		Explains librdkafka's errors to an operator, under SQL Server's numbers.
 */
#ifndef CES_STREAM_DIAGNOSIS_H
#define CES_STREAM_DIAGNOSIS_H

#include "stream/client.h"

#define CES_ERROR_NO_ACKNOWLEDGEMENT 23609
#define CES_ERROR_TOO_LARGE 23646

typedef struct CesDiagnosis
{
	int number;
	const char *problem; /* a lower-case phrase */
	const char *advice;	 /* full sentences */
} CesDiagnosis;

extern CesDiagnosis ces_diagnose(const CesFault *fault);

#endif
