/*
 * fault.c
 *		The faults that ces can find by itself, whatever the destination.
 */
#include "postgres.h"

#include "auth/allowed.h"
#include "auth/http.h"
#include "common/error_numbers.h"
#include "dest/fault.h"

void
ces_fault_unusable_settings(CesFault *fault, const char *text)
{
	*fault = (CesFault){
		CES_FAULT_FATAL, CES_ERROR_CREDENTIAL, "the group's settings cannot be used",
		.advice =
			"Set the credential again with ces.alter_credential(), or change the group with ces.alter_stream_group()."};
	strlcpy(fault->text, text, sizeof(fault->text));
}

void
ces_fault_not_allowed(CesFault *fault, const char *address)
{
	*fault = (CesFault){
		CES_FAULT_FATAL, CES_ERROR_PERMISSION_DENIED, CES_NOT_ALLOWED,
		.advice = "A superuser can add it to that setting, or give the group the address again."};
	strlcpy(fault->text, address, sizeof(fault->text));
}

/*
 * Returns false, with a fatal fault, if no request may be made to the URL.  "flaw" says why the
 * group's settings cannot be used, or is NULL.  A restricted URL must be in
 * ces.allowed_destinations.
 */
bool
ces_url_is_usable(const char *url, bool is_restricted, const char *flaw, CesFault *fault)
{
	if (flaw != NULL)
		ces_fault_unusable_settings(fault, flaw);
	else if (is_restricted && !ces_allows_url(url))
		ces_fault_not_allowed(fault, url);
	else
		return true;
	return false;
}

void
ces_fault_no_token(CesFault *fault, CesCredentialKind kind, const char *text)
{
	bool is_entra = kind != CES_CREDENTIAL_OAUTH_CLIENT;

	*fault = (CesFault){
		CES_FAULT_UNREACHABLE, CES_ERROR_TOKEN,
		is_entra ? "could not get a token from Microsoft Entra ID" : "could not get a token",
		.advice =
			is_entra
				? "Check the credential, the identity that it names, and the ces.azure_* settings."
				: "Check the credential's token_url, client_id, secret and scope."};
	strlcpy(fault->text, text, sizeof(fault->text));
}

/* The text names the limit, and the advice says how to raise that one. */
void
ces_fault_too_large(CesFault *fault, const char *advice, const char *format, ...)
{
	va_list arguments;

	*fault = (CesFault){CES_FAULT_RECORD, CES_ERROR_TOO_LARGE, "a record is too large",
						.advice = advice};
	va_start(arguments, format);
	vsnprintf(fault->text, sizeof(fault->text), format, arguments);
	va_end(arguments);
}

void
ces_fault_no_acknowledgement(CesFault *fault, const char *text)
{
	*fault = (CesFault){
		CES_FAULT_TRY_AGAIN, CES_ERROR_NO_ACKNOWLEDGEMENT,
		"the destination is not acknowledging events",
		.advice =
			"Check the health and the load of the destination, and that this server can reach the addresses that a broker advertises."};
	strlcpy(fault->text, text, sizeof(fault->text));
}
