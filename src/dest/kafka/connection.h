/*
 * connection.h
 *		How to reach a group's destination, as librdkafka properties.
 */
#ifndef CES_DEST_KAFKA_CONNECTION_H
#define CES_DEST_KAFKA_CONNECTION_H

#include "auth/token.h"
#include "dest/destination.h"

typedef struct CesKafkaConnection
{
	CesConnection base;
	List *properties; /* C strings: a name, its value, the next name...; later ones win */
	CesTokenSource token_source;
	bool is_restricted;			 /* to ces.allowed_destinations, if that is set */
	const char *second_password; /* to try if the first is refused; or NULL */
	List *topic_options; /* C strings, like the properties; NIL unless we create missing topics */
	bool reads_settings; /* every probe asks for its topics' settings */

	/* What carriers.c may do for a distant broker.  The user's own options rule out the last two.
	 */
	bool may_have_extras;
	bool may_choose_codec;
	bool may_choose_batch_size;

	/* Unless this is NULL, it says why the group's settings cannot be used. */
	const char *problem;
} CesKafkaConnection;

extern CesConnection *ces_kafka_resolve(const CesGroupConfig *group, CesService service);
extern bool ces_kafka_is_same(const CesConnection *one, const CesConnection *other);
extern CesKafkaConnection *ces_kafka_copy(const CesKafkaConnection *connection);
extern void ces_kafka_set_property(CesKafkaConnection *connection, const char *name,
								   const char *value);
extern const char *ces_kafka_property(const CesKafkaConnection *connection, const char *name);
extern int ces_kafka_transaction_timeout(const CesKafkaConnection *connection);

#endif
