/*
 * float.h
 *		Spells a float as Java does.
 */
#ifndef CES_FORMAT_DEBEZIUM_FLOAT_H
#define CES_FORMAT_DEBEZIUM_FLOAT_H

#define CES_JAVA_FLOAT_LENGTH 32

extern char *ces_put_java_float(char *out, float8 number, bool is_single);

#endif
