/*
 * registry.h
 *		The ids that one group's registry has given to schemas.  No function here waits.
 */
#ifndef CES_REGISTRY_REGISTRY_H
#define CES_REGISTRY_REGISTRY_H

#include "datatype/timestamp.h"

#include "dest/fault.h"
#include "format/format.h"

#define CES_NO_SCHEMA_ID (-1)

typedef struct CesRegistry CesRegistry;

extern CesRegistry *ces_registry_create(void);
extern void ces_registry_free(CesRegistry *registry);
extern bool ces_registry_configure(CesRegistry *registry, const CesGroupConfig *group);
extern void ces_registry_forget(CesRegistry *registry);

extern int32 ces_registry_id(CesRegistry *registry, const char *topic, CesRecordPart part,
							 const CesRecordSchema *schema, bool may_ask);
extern bool ces_registry_serve(CesRegistry *registry, TimestampTz now);
extern const CesFault *ces_registry_fault(const CesRegistry *registry);
extern void ces_registry_withdraw(CesRegistry *registry);

#endif
