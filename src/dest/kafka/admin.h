/*
 * admin.h
 *		Creates a probe's missing topics, and reads the settings of those that exist.
 */
#ifndef CES_DEST_KAFKA_ADMIN_H
#define CES_DEST_KAFKA_ADMIN_H

#include "dest/kafka/probed_topic.h"

/* These run on the probe's thread. */
extern void ces_admin_create_topics(CesProbe *probe);
extern void ces_admin_read_settings(CesProbe *probe);

#endif
