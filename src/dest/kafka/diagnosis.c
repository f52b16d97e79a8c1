/*
 * diagnosis.c
 *		Explains librdkafka's errors to an operator, under SQL Server's numbers.
 */
#include "postgres.h"

#include "common/error_numbers.h"
#include "dest/kafka/diagnosis.h"

/* Before 2.6.1, librdkafka sends a SCRAM nonce that Kafka 4 refuses. */
#define FIRST_VERSION_FOR_SCRAM 0x02060100

typedef struct Diagnosis
{
	int number;
	const char *problem;
	const char *advice;
} Diagnosis;

static bool
mentions(const CesFault *fault, const char *words)
{
	return strstr(fault->text, words) != NULL;
}

/* With TLS 1.3, a broker refuses our certificate only after the handshake has seemed to succeed. */
static bool
is_about_tls(const CesFault *fault)
{
	return mentions(fault, "SSL routines") || mentions(fault, "SSL handshake") ||
		   mentions(fault, "ssl.");
}

static Diagnosis
diagnose_tls(const CesFault *fault)
{
	const char *advice =
		"Check that this is the broker's TLS port. A credential with tls => 0 does without TLS.";

	if (mentions(fault, "certificate verify failed") || mentions(fault, "ssl.ca.pem"))
		advice =
			"The broker's certificate must be current, name this host and come from a trusted CA. Give a private CA to ces.alter_credential() as ca_certificate.";
	else if (mentions(fault, "certificate") || mentions(fault, "ssl.key"))
		advice =
			"Give the credential a client certificate that the broker trusts, and that certificate's private key.";
	return (Diagnosis){CES_ERROR_TLS, "could not establish TLS", advice};
}

static Diagnosis
diagnose_login(const CesFault *fault)
{
	const char *advice =
		"Check the name and the key, and correct them with ces.alter_credential().";

	if (mentions(fault, "OAUTHBEARER") || mentions(fault, "token"))
		advice =
			"The token has expired or is for another tenant or namespace. A new one is being fetched; check the credential and the server's clock.";
	else if (mentions(fault, "nsupported SASL mechanism"))
		advice = "Give ces.alter_credential() a mechanism that the broker offers.";
	else if (mentions(fault, "SCRAM") && rd_kafka_version() < FIRST_VERSION_FOR_SCRAM)
		advice =
			"Check the name and the password. Kafka 4 also refuses SCRAM from librdkafka before 2.6.1, which this server has: upgrade it, or use PLAIN.";
	return (Diagnosis){CES_ERROR_LOGIN, "the destination refused the login", advice};
}

static Diagnosis
diagnose_connection(const CesFault *fault)
{
	const char *advice = "Check the host and port, the broker, and any firewall between.";

	if (is_about_tls(fault))
		return diagnose_tls(fault);
	if (fault->code == RD_KAFKA_RESP_ERR__RESOLVE)
		advice = "Check the spelling of the host, and the server's DNS.";
	else if (mentions(fault, "security.protocol"))
		advice = "If the broker expects TLS or a login on this port, give the group a credential.";
	return (Diagnosis){CES_ERROR_UNREACHABLE, "could not reach the destination", advice};
}

static Diagnosis
diagnose(const CesFault *fault)
{
	switch (fault->code)
	{
		case RD_KAFKA_RESP_ERR__TRANSPORT:
		case RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN:
		case RD_KAFKA_RESP_ERR__RESOLVE:
		case RD_KAFKA_RESP_ERR__TIMED_OUT:
			return diagnose_connection(fault);
		case RD_KAFKA_RESP_ERR__SSL:
			return diagnose_tls(fault);
		case RD_KAFKA_RESP_ERR__INVALID_ARG:
			if (is_about_tls(fault))
				return diagnose_tls(fault);
			return (Diagnosis){CES_ERROR_CLIENT, "librdkafka refused the group's settings",
							   "Correct client_options with ces.alter_stream_group()."};
		case RD_KAFKA_RESP_ERR__AUTHENTICATION:
		case RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED:
		case RD_KAFKA_RESP_ERR_UNSUPPORTED_SASL_MECHANISM:
			return diagnose_login(fault);
		case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
		case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
			return (Diagnosis){
				CES_ERROR_NOT_AUTHORIZED, "the login may not send to the topic",
				"Grant it Write on Kafka; on Event Hubs, the Send claim or the role Azure Event Hubs Data Sender. The Basic tier has no Kafka endpoint and answers the same."};
		case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
			return (Diagnosis){CES_ERROR_NOT_AUTHORIZED, "the login may not use transactions",
							   "Grant it Write on the transactional ids that begin with \"ces-\"."};
		case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
			return (Diagnosis){
				CES_ERROR_CLIENT, "the destination allows no transaction so long",
				"Set transaction.timeout.ms in client_options to at most the broker's transaction.max.timeout.ms."};
		case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
		case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
			return (Diagnosis){CES_ERROR_NO_TOPIC, "the topic does not exist",
							   "Create it, or correct the location with ces.alter_stream_group()."};
		case RD_KAFKA_RESP_ERR_THROTTLING_QUOTA_EXCEEDED:
		case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
			return (Diagnosis){CES_ERROR_THROTTLED, "the destination is throttling the stream",
							   "Nothing is lost. Add throughput units, or raise the quota."};
		case RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT:
		case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
			return (Diagnosis){
				CES_ERROR_SEND_FAILED, "the destination refused the batch's format",
				"Set compression.type=none in client_options; the Standard tier of Event Hubs takes no compression."};
		case RD_KAFKA_RESP_ERR_INVALID_PRODUCER_ID_MAPPING:
		case RD_KAFKA_RESP_ERR_UNKNOWN_PRODUCER_ID:
			return (Diagnosis){CES_ERROR_SEND_FAILED, "the destination has forgotten the producer",
							   "A new one sends the events again."};
		case RD_KAFKA_RESP_ERR_INVALID_RECORD:
			return (Diagnosis){
				CES_ERROR_SEND_FAILED, "the destination refused a record",
				"A compacted topic takes none without a key; if that is why, set its cleanup.policy to delete."};
		case RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT:
			return (Diagnosis){CES_ERROR_TIMED_OUT, "the destination timed out",
							   "Check the health and the load of the broker."};
		default:
			return (Diagnosis){CES_ERROR_SEND_FAILED, "could not send events",
							   "They will be sent again."};
	}
}

/*
 * Describes an error of librdkafka's; "text" is NULL for its usual words.  The caller knows the
 * class from where the error came up, except that a refusal may prove to be a record's own fault.
 */
void
ces_kafka_fault(CesFault *fault, CesFaultClass class, rd_kafka_resp_err_t code, const char *text)
{
	bool is_too_large = code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
						code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
	bool blames_record = is_too_large || code == RD_KAFKA_RESP_ERR_INVALID_RECORD;

	if (text == NULL)
		text = rd_kafka_err2str(code);
	Assert(text != fault->text);

	if (is_too_large)
	{
		ces_fault_too_large(
			fault,
			code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE
				? "Raise the topic's max.message.bytes, which is the broker's message.max.bytes by default."
				: "Raise the topic's segment.bytes.",
			"%s", text);
		fault->code = code;
	}
	else
	{
		Diagnosis diagnosis;

		fault->code = code;
		strlcpy(fault->text, text, sizeof(fault->text));
		diagnosis = diagnose(fault);
		fault->number = diagnosis.number;
		fault->problem = diagnosis.problem;
		fault->advice = diagnosis.advice;
	}
	fault->class = class == CES_FAULT_TRY_AGAIN && blames_record ? CES_FAULT_RECORD : class;
}

/* Describes the refusal of a record, with what we know of its topic. */
void
ces_kafka_record_fault(CesFault *fault, rd_kafka_resp_err_t code, const CesTopicSettings *topic)
{
	if (code != RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || topic->max_message_bytes == 0)
		ces_kafka_fault(fault, CES_FAULT_TRY_AGAIN, code, NULL);
	else if (topic->has_own_limit)
		ces_fault_too_large(fault, "Raise that setting of the topic.",
							"the topic's max.message.bytes is %d", topic->max_message_bytes);
	else
		ces_fault_too_large(fault, "Give the topic a higher max.message.bytes of its own.",
							"the broker's message.max.bytes is %d", topic->max_message_bytes);
}

/* Describes a failure to create a topic. */
void
ces_kafka_creation_fault(CesFault *fault, rd_kafka_resp_err_t code, const char *text)
{
	*fault = (CesFault){CES_FAULT_REFUSED, CES_ERROR_NO_TOPIC, .code = code};
	strlcpy(fault->text, text, sizeof(fault->text));

	switch (code)
	{
		case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
		case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
			fault->number = CES_ERROR_NOT_AUTHORIZED;
			fault->problem = "the login may not create the topic";
			fault->advice =
				"Grant it Create and Write, or create the topic yourself and grant it Write.";
			break;
		case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
		case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
		case RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR:
		case RD_KAFKA_RESP_ERR_INVALID_REQUEST:
		case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
		case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
		case RD_KAFKA_RESP_ERR__INVALID_ARG:
		case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
			fault->problem = "the destination refused to create the topic";
			fault->advice =
				"Correct topic_options or the location with ces.alter_stream_group(), or create the topic yourself.";
			break;
		default:
			fault->class = CES_FAULT_UNREACHABLE;
			fault->problem = "could not create the topic";
			fault->advice = "It will be tried again. Check the health of the cluster's controller.";
			break;
	}
}
