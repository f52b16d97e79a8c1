/*
 * check.h
 *		Tries a group's schema registry from a user's session.
 */
#ifndef CES_REGISTRY_CHECK_H
#define CES_REGISTRY_CHECK_H

#include "dest/destination.h"

extern CesCheckStep *ces_registry_check(const CesGroupConfig *group, TimestampTz deadline);

#endif
