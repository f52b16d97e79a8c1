/*
 * driver.h
 *		The driver for webhooks.
 */
#ifndef CES_DEST_HTTP_DRIVER_H
#define CES_DEST_HTTP_DRIVER_H

#include "dest/destination.h"

extern const CesDriver ces_webhook_driver;

#endif
