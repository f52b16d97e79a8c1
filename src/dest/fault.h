/*
 * fault.h
 *		Something that went wrong at a destination, in terms that hold for any of them.
 */
#ifndef CES_DEST_FAULT_H
#define CES_DEST_FAULT_H

#include "datatype/timestamp.h"

#include "catalog/credential.h"

#define CES_FAULT_TEXT_SIZE 512

/* The class alone decides what delivery does next. */
typedef enum CesFaultClass
{
	CES_FAULT_NONE,

	/* Some records were not stored, but may well be if they are sent again. */
	CES_FAULT_TRY_AGAIN,

	/* There is no point in sending until a probe has succeeded. */
	CES_FAULT_UNREACHABLE,

	/* Likewise, but the destination has refused something, and a person must act first. */
	CES_FAULT_REFUSED,

	/* The destination will never take one of the records that travelled together. */
	CES_FAULT_RECORD,

	/* The sender is of no more use, through no fault of any record.  A new one may work. */
	CES_FAULT_FATAL
} CesFaultClass;

/* Zeroed, it stands for no fault. */
typedef struct CesFault
{
	CesFaultClass class;
	int number;			 /* SQL Server's */
	const char *problem; /* a constant lower-case phrase */
	const char *advice;	 /* constant full sentences */
	int code;			 /* the driver's own, which nobody else reads */
	bool was_alone;		 /* the driver has made sure that the refused record is the one at fault */
	TimestampTz not_before; /* the destination has asked us to wait until then; or 0 */

	/* What the destination or its library said. */
	char text[CES_FAULT_TEXT_SIZE];
} CesFault;

extern void ces_fault_unusable_settings(CesFault *fault, const char *text);
extern void ces_fault_not_allowed(CesFault *fault, const char *address);
extern bool ces_url_is_usable(const char *url, bool is_restricted, const char *flaw,
							  CesFault *fault);
extern void ces_fault_no_token(CesFault *fault, CesCredentialKind kind, const char *text);
extern void ces_fault_too_large(CesFault *fault, const char *advice, const char *format, ...)
	pg_attribute_printf(3, 4);
extern void ces_fault_no_acknowledgement(CesFault *fault, const char *text);

static inline bool
ces_fault_is_set(const CesFault *fault)
{
	return fault->class != CES_FAULT_NONE;
}

static inline void
ces_fault_clear(CesFault *fault)
{
	fault->class = CES_FAULT_NONE;
	fault->code = 0;
}

#endif
