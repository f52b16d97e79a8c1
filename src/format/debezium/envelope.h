/*
 * envelope.h
 *		What a value has beside its rows, as a whole or flattened.
 */
#ifndef CES_FORMAT_DEBEZIUM_ENVELOPE_H
#define CES_FORMAT_DEBEZIUM_ENVELOPE_H

#include "format/debezium/connect.h"
#include "format/debezium/settings.h"

extern CesConnectField *ces_envelope_fields(const CesConnectSchema *row, const CesTable *table,
											const char *prefix);
extern CesConnectField *ces_flat_fields(const CesConnectField *columns, int count,
										const CesConnectField *envelope,
										const CesDebeziumSettings *settings);

#endif
