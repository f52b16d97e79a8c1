/*
 * diagnosis.h
 *		Explains why a call to a schema registry has failed.
 */
#ifndef CES_REGISTRY_DIAGNOSIS_H
#define CES_REGISTRY_DIAGNOSIS_H

#include "dest/fault.h"
#include "registry/request.h"

extern void ces_registry_diagnose(CesFault *fault, const CesRegistryCall *call);
extern void ces_registry_fault_silent(CesFault *fault, const char *url);
extern void ces_registry_fault_forgetful(CesFault *fault, const char *url);

#endif
