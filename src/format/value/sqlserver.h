/*
 * sqlserver.h
 *		SQL Server's names for types and its spellings of values, for values=sqlserver.
 */
#ifndef CES_FORMAT_VALUE_SQLSERVER_H
#define CES_FORMAT_VALUE_SQLSERVER_H

#include "format/options.h"
#include "format/value/value.h"

extern const CesFormatOption ces_value_options[];

extern bool ces_has_sqlserver_values(const List *chosen);
extern bool ces_sqlserver_respells(Oid base_type);
extern void ces_sqlserver_adapt(CesColumn *column, CesValueWriter *writer);
extern CesText ces_sqlserver_bytes(CesText bytes);

#endif
