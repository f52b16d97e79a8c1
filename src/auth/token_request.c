/*
 * token_request.c
 *		One HTTP exchange with a token service, on a thread of its own.
 *
 * Apart from ces_token_request_start(), nothing here may call PostgreSQL.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "auth/token_request.h"

#define TIMEOUT_MS 30000
#define MAX_ASSERTION_BYTES 16384
#define MAX_ARC_KEY_BYTES 4096
#define ANSWER_PREFIX "Authorization: Basic "

#define set_failure(request, ...)                                                                  \
	snprintf((request)->failure, sizeof((request)->failure), __VA_ARGS__)

/* "content" has room for max_bytes + 1.  What follows the first line is dropped. */
static bool
read_line_file(CesTokenRequest *request, const char *path, int flags, char *content, Size max_bytes)
{
	int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
	ssize_t length = file >= 0 ? read(file, content, max_bytes + 1) : -1;

	if (length < 0)
		set_failure(request, "could not read file \"%s\": %m", path);
	else if ((Size) length > max_bytes)
		set_failure(request, "file \"%s\" is larger than %zu bytes", path, max_bytes);
	else
	{
		content[length] = '\0';
		content[strcspn(content, "\r\n")] = '\0';
	}
	if (file >= 0)
		close(file);
	return request->failure[0] == '\0';
}

static void
exchange(CesTokenRequest *request, char *extra_header)
{
	struct curl_slist extra = {extra_header, NULL};
	struct curl_slist headers = {"Metadata: true", extra_header ? &extra : NULL};
	CesHttpSettings settings = {.ca_certificate = request->ca_certificate,
								.timeout_ms = TIMEOUT_MS};
	CesHttpReply reply = {.body = request->reply,
						  .size = sizeof(request->reply),
						  .realm = request->challenge};
	bool is_local = request->form[0] == '\0';
	CURL *curl;

	settings.thread = &request->thread;
	settings.bypasses_proxy = is_local;
	curl = ces_http_open(&settings);
	if (request->login[0] != '\0')
		curl_easy_setopt(curl, CURLOPT_USERPWD, request->login);
	if (is_local)
		curl_easy_setopt(curl, CURLOPT_HTTPHEADER, &headers);
	else
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->form);

	ces_http_exchange(curl, request->url, &reply);
	curl_easy_cleanup(curl);
	set_failure(request, "%s", reply.failure);
	request->status = reply.status;
	request->reply_length = reply.length;
}

/* Whoever answers on the agent's port chooses the path, and gets the file's content. */
static bool
is_arc_key_file(const char *path, const char *directory)
{
	const char *name = strrchr(path, '/');
	const char *suffix = strrchr(path, '.');

	return name != NULL && (Size) (name - path) == strlen(directory) &&
		   strncmp(path, directory, name - path) == 0 && suffix != NULL &&
		   strcmp(suffix, ".key") == 0;
}

static void
answer_challenge(CesTokenRequest *request)
{
	char header[sizeof(ANSWER_PREFIX) + MAX_ARC_KEY_BYTES] = ANSWER_PREFIX;

	if (!is_arc_key_file(request->challenge, request->arc_key_directory))
		set_failure(request, "the Arc agent asked for a file that is not a .key file in \"%s\"",
					request->arc_key_directory);
	else if (read_line_file(request, request->challenge, O_NOFOLLOW, header + strlen(header),
							MAX_ARC_KEY_BYTES))
		exchange(request, header);
}

static void
run_request(CesThread *thread)
{
	CesTokenRequest *request = (CesTokenRequest *) thread;
	char assertion[MAX_ASSERTION_BYTES + 1];

	if (request->failure[0] != '\0')
		return;

	/* The file rotates, so it is read each time. */
	if (request->assertion_file[0] != '\0')
	{
		if (!read_line_file(request, request->assertion_file, 0, assertion, MAX_ASSERTION_BYTES))
			return;
		ces_append_url_encoded(request->form, sizeof(request->form), assertion);
	}

	exchange(request, NULL);
	if (request->status == CES_HTTP_UNAUTHORIZED && request->arc_key_directory[0] != '\0')
		answer_challenge(request);
}

static void
free_request(CesThread *thread)
{
	free(((CesTokenRequest *) thread)->ca_certificate);
	explicit_bzero(thread, sizeof(CesTokenRequest));
	free(thread);
}

/* A request that already has a failure just ends with it. */
void
ces_token_request_start(CesTokenRequest *request)
{
	ces_http_prepare();
	ces_thread_start(&request->thread, run_request, free_request);
}
