/*
 * allowed.c
 *		The setting ces.allowed_destinations: where the server may connect to on the word of
 *		somebody who is not a superuser.
 *
 * The list is compared with names as they are written, never with what they resolve to.  Threads
 * read it as they connect, so they get a copy that a reload replaces under a mutex.
 */
#include "postgres.h"

#include <pthread.h>

#include "utils/guc.h"

#include "auth/allowed.h"
#include "common/buffer.h"

#define SEPARATORS ", \t\r\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define IPV6_CHARACTERS "abcdefABCDEF0123456789.:"
#define ANY_PORT 0
#define MAX_PORT 65535

typedef struct Entry
{
	CesText host;
	bool is_suffix; /* "host" is what followed a star */
	long port;
} Entry;

static char *setting;
static uint32 generation;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char *list;
static bool is_set;

/* An IPv6 address is the same without its brackets, and a name without its final dot. */
static CesText
bare_host(const char *start, const char *end)
{
	if (end - start > 2 && *start == '[' && end[-1] == ']')
		return (CesText){start + 1, end - start - 2};
	return (CesText){start, end - start - (end - start > 1 && end[-1] == '.')};
}

/* Reads the entry that "text" begins with.  Returns its end, or NULL if it is malformed. */
static const char *
read_entry(const char *text, Entry *entry)
{
	const char *host = text + (*text == '*');
	const char *end = host + strspn(host, NAME_CHARACTERS);

	if (*text == '[')
	{
		end = text + 1 + strspn(text + 1, IPV6_CHARACTERS);
		if (*end++ != ']')
			return NULL;
	}
	*entry = (Entry){bare_host(host, end), .is_suffix = *text == '*', .port = ANY_PORT};
	if (end == text || (entry->is_suffix && end > host && *host != '.'))
		return NULL;

	if (end[0] == ':' && end[1] == '*')
		end += 2;
	else if (end[0] == ':')
	{
		entry->port = strtol(end + 1, NULL, 10);
		end += 1 + strspn(end + 1, "0123456789");
		if (entry->port < 1 || entry->port > MAX_PORT || end[-1] == ':')
			return NULL;
	}
	return *end == '\0' || strchr(SEPARATORS, *end) ? end : NULL;
}

static const char *
skip_separators(const char *text)
{
	return text + strspn(text, SEPARATORS);
}

static bool
matches(const Entry *entry, CesText host, long port)
{
	Size length = entry->host.length;

	return (entry->port == ANY_PORT || entry->port == port) &&
		   (entry->is_suffix ? host.length > length : host.length == length) &&
		   pg_strncasecmp(host.data + host.length - length, entry->host.data, length) == 0;
}

static bool
is_listed(const char *address, bool if_unset)
{
	const char *colon = strrchr(address, ':');
	bool result;

	pthread_mutex_lock(&mutex);
	result = !is_set && if_unset;
	for (const char *next = list; colon && next && !result && *(next = skip_separators(next));)
	{
		Entry entry;

		next = read_entry(next, &entry);
		result = next && matches(&entry, bare_host(address, colon), strtol(colon + 1, NULL, 10));
	}
	pthread_mutex_unlock(&mutex);
	return result;
}

/* For a webhook, a schema registry or a token service. */
bool
ces_allows_address(const char *address)
{
	return is_listed(address, false);
}

/* While there is no list, any broker will do. */
bool
ces_allows_broker(const char *address)
{
	return is_listed(address, true);
}

uint32
ces_allowed_generation(void)
{
	return generation;
}

static bool
check_list(char **value, void **extra, GucSource source)
{
	for (const char *next = *value; *(next = skip_separators(next));)
	{
		const char *start = next;
		Entry entry;

		if ((next = read_entry(start, &entry)) == NULL)
		{
			GUC_check_errdetail("\"%.*s\" is not a host with an optional port.",
								(int) strcspn(start, SEPARATORS), start);
			GUC_check_errhint(
				"Write entries such as example.com:443, *.example.com or [::1]:9092.");
			return false;
		}
	}
	return true;
}

/* This must not fail.  Without memory for the copy, nothing is allowed. */
static void
assign_list(const char *value, void *extra)
{
	pthread_mutex_lock(&mutex);
	free(list);
	list = strdup(value);
	is_set = *skip_separators(value) != '\0';
	pthread_mutex_unlock(&mutex);
	generation++;
}

void
ces_allowed_init(void)
{
	DefineCustomStringVariable(
		"ces.allowed_destinations",
		"The hosts and ports that roles other than superusers may have the server connect to.",
		"While this is empty, they may choose any Kafka broker, and no HTTP address.", &setting, "",
		PGC_SIGHUP, GUC_LIST_INPUT, check_list, assign_list, NULL);
}
