/*
 * lineage.h
 *		The tables under whose names a table's rows may go.
 */
#ifndef CES_DECODE_LINEAGE_H
#define CES_DECODE_LINEAGE_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"
#include "utils/uuid.h"

#include "catalog/feature.h"

extern List *ces_inheritance(Oid relid, Snapshot snapshot);
extern List *ces_lineage(Relation leaf);
extern const char *ces_membership_table(CesFeature feature);
extern bool ces_is_member(CesFeature feature, Oid relid);
extern bool ces_has_nearer_member(const pg_uuid_t *group_id, Relation leaf, Oid ancestor);

#endif
