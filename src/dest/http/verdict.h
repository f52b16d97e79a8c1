/*
 * verdict.h
 *		What a webhook's reply means.
 */
#ifndef CES_DEST_HTTP_VERDICT_H
#define CES_DEST_HTTP_VERDICT_H

#include "auth/http.h"
#include "dest/fault.h"

extern bool ces_webhook_judge(const CesHttpReply *reply, const char *url, CesFault *fault);

#endif
