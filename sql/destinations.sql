-- Destination types, locations and client options.  No worker sees these groups: they are rolled back.
\pset format unaligned
\pset tuples_only on
\set ON_ERROR_ROLLBACK on
BEGIN;
SELECT sys.sp_enable_event_stream();
SELECT ces.create_credential('key', 'send', 'k'),
       ces.create_credential('scram', 'alice', 'pw', mechanism => 'SCRAM-SHA-256'),
       ces.create_credential('machine', 'Managed Identity'),
       ces.create_credential('namespace', 'Endpoint=sb://ns.example/;SharedAccessKeyName=n;SharedAccessKey=k'),
       ces.create_credential('fabric', 'Endpoint=sb://es.example/;SharedAccessKeyName=n;SharedAccessKey=k;EntityPath=es_1'),
       ces.create_credential('emulator', 'Endpoint=sb://localhost;SharedAccessKeyName=n;SharedAccessKey=k;UseDevelopmentEmulator=true');
SELECT sys.sp_create_event_stream_group('g', 'Kafka', '127.0.0.1:1/t');

CREATE FUNCTION pg_temp.try(type text, location text, credential text DEFAULT '', options text DEFAULT '')
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces.alter_stream_group('g', type, location, credential, client_options => options);
    RETURN (SELECT concat_ws(' ', destination_type, brokers, topic, client_options) FROM ces.group_config WHERE name = 'g');
EXCEPTION WHEN invalid_parameter_value THEN
    RETURN 'refused: ' || SQLERRM;
END $$;

-- As people paste them
SELECT location, pg_temp.try('kafka', location)
FROM unnest(ARRAY['b.example:19092/t', ' N''B.Example : 19092 / t'' ', '"b.example:19092/t/"', '[b.example:19092/t]',
                  'b.example/Topic', 'a:1, b ,[::1]:09092/t', 'a:1,[::1]:65535, kafka_1/{schema}.{table}']) AS location;
SELECT pg_temp.try('AzureEventHubs', 'ns.example/orders', 'key');
SELECT pg_temp.try('N''AZUREEVENTHUBSAPACHEKAFKA''', '10.0.0.4:19093/orders', '[KEY]');

-- A connection string fills in what is left out.
SELECT credential, location, pg_temp.try('AzureEventHubs', location, credential)
FROM (VALUES ('fabric', ''), ('fabric', 'es_1'), ('fabric', 'es.example'), ('fabric', 'private.example:9093'),
             ('fabric', 'es.example/other'), ('namespace', 'orders'), ('namespace', ''), ('emulator', 'orders')) AS v (credential, location);

-- Malformed
SELECT location, pg_temp.try('Kafka', location)
FROM unnest(ARRAY['', 'b:1', 'b:1/', '/t', 'b:1/t/u', 'b:0/t', 'b:65536/t', 'b:-1/t', 'b:/t', 'b:9x/t', 'b:1:2/t', 'a,,b/t',
                  'a b/t', 'a..b/t', '::1/t', 'user@b/t', 'sb://b/t', 'b/t u', 'b/..', 'b/{database}', '"b/t']) AS location;
SELECT pg_temp.try('Kafka', 'b/' || repeat('t', 250)), pg_temp.try('Kafka', repeat('b,', 500) || 'b/t');
SELECT location, pg_temp.try('AzureEventHubs', location, 'key') FROM unnest(ARRAY['a,b/hub', 'ns/_hub', 'ns:5671/hub']) AS location;
SELECT sys.sp_create_event_stream_group('h', 'Kafka', NULL);
SELECT sys.sp_create_event_stream_group('h', 'Kafka', 'b:70000/t');
SELECT sys.sp_create_event_stream_group('h', 'AzureEventHubs', 'Endpoint=sb://ns/;SharedAccessKeyName=n;SharedAccessKey=k', 'key');

-- Types and credentials that do not go together
SELECT sys.sp_create_event_stream_group('h', 'AzureEventHubsAmqp', 'ns/hub', 'key');
SELECT sys.sp_create_event_stream_group('h', 'Pulsar', 'ns/hub');
SELECT sys.sp_create_event_stream_group('h', 'AzureEventHubs', 'ns/hub');
SELECT sys.sp_create_event_stream_group('h', 'AzureEventHubs', 'ns/hub', 'missing');
SELECT sys.sp_create_event_stream_group('h', 'AzureEventHubs', 'ns/hub', 'scram');
SELECT sys.sp_create_event_stream_group('h', 'Kafka', 'ns/hub', 'machine');
SELECT pg_temp.try('AzureEventHubs', 'ns/hub', 'key');
SELECT ces.alter_credential('key', 'Anonymous');

-- Client options
SELECT options, pg_temp.try('Kafka', 'b/t', options => options)
FROM unnest(ARRAY['linger.ms=20', 'N'' Queue.Buffering.Max.Ms = "020" ; compression.codec=LZ4, client.id=My-App,''',
                  'linger.ms', 'linger.ms=5ms', 'linger.ms=-1', 'linger.ms=99999999999999999999', 'linger.ms=1,linger.ms=2',
                  'compression.type=zip', 'client.id=a b', 'Secret/1=']) AS options;
SELECT pg_temp.try('Kafka', 'b/t', options => name || '=x')
FROM unnest('{plugin.library.paths, ssl.engine.location, ssl.providers, sasl.kerberos.kinit.cmd, ssl.ca.location,
              ssl.key.location, bootstrap.servers, metadata.broker.list, sasl.oauthbearer.token.endpoint.url,
              security.protocol, enable.ssl.certificate.verification, debug, acks, topic.acks, enable.idempotence,
              delivery.timeout.ms, partitioner, test.mock.num.brokers, queue.buffering.max.kbytes}'::text[]) AS name;
SELECT ces.alter_stream_group('g', client_options => 'acks=1');

-- Event Hubs takes less, also of the options that a group already has.
SELECT pg_temp.try('Kafka', 'b/t', options => 'compression.type=zstd');
SELECT ces.alter_stream_group('g', 'AzureEventHubs', destination_credential => 'key');
SELECT pg_temp.try('AzureEventHubs', NULL, 'key', 'request.timeout.ms=20000');
SELECT pg_temp.try('AzureEventHubs', NULL, 'key', 'compression.type=gzip');

SELECT * FROM ces.check_destination('missing');
SELECT pg_temp.try('Kafka', '127.0.0.1:1/{table}');
SELECT * FROM ces.check_destination('g');
ROLLBACK;
