-- Credentials: each kind, each refusal, and changes.
\pset format unaligned
\pset tuples_only on
\set key 'AAAABBBBCCCCDDDDEEEEFFFFGGGGHHHHIIIIJJJJKKK='
\set string 'Endpoint=sb://NS.example/;SharedAccessKeyName=send;SharedAccessKey=' :key
\set guid '11111111-2222-3333-4444-555555555555'
\set pem '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----'
\set private '-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----'
CREATE TEMP VIEW shown AS
SELECT jsonb_strip_nulls(to_jsonb(c) - 'owner' - 'is_set') FROM ces.credentials AS c ORDER BY credential_name;

SELECT ces.create_credential('Key', identity => ' N''send'' ', secret => :'key'),
       ces.create_credential('[scram]', 'alice', 'pw', mechanism => 'scram-sha-512', ca_certificate => :'pem'),
       ces.create_credential('string', secret => :'string' || ';EntityPath=orders'),
       ces.create_credential('string as identity', :'string'),
       ces.create_credential('string of SQL Server', 'SHARED ACCESS SIGNATURE', :'string'),
       ces.create_credential('emulator', secret => 'Endpoint=sb://localhost:5672;SharedAccessKeyName=Root;'
                                                   'SharedAccessKey=SAS_KEY_VALUE;UseDevelopmentEmulator=true;'),
       ces.create_credential('app', 'client secret', 's', tenant_id => 'contoso.example', client_id => :'guid'),
       ces.create_credential('machine', 'MANAGED IDENTITY'),
       ces.create_credential('pod', 'Workload Identity'),
       ces.create_credential('mutual', 'Client Certificate', :'private', certificate => :'pem'),
       ces.create_credential('tls', 'Anonymous');
TABLE shown;

-- Refusals
SELECT ces.create_credential('key', 'send', :'key');
SELECT ces.create_credential('key', 'send', :'key', if_not_exists => 1);
SELECT ces.create_credential(NULL, 'send', :'key');
SELECT ces.create_credential(:'string');
SELECT ces.create_credential('c', secret => :'key');
SELECT ces.create_credential('c', 'send');
SELECT ces.create_credential('c', :'key', 'send');
SELECT ces.create_credential('c', 'send', repeat('x', 20000));
SELECT ces.create_credential('c', 'SHARED ACCESS SIGNATURE', 'SharedAccessSignature sr=a&sig=b&se=1&skn=c');
SELECT ces.create_credential('c', secret => 'Endpoint=sb://h/;SharedAccessSignature=SharedAccessSignature sr=a&sig=b');
SELECT ces.create_credential('c', secret => 'Endpoint=sb://h/;SharedAccessKeyName=send');
SELECT ces.create_credential('c', secret => 'Endpoint=https://h/;SharedAccessKeyName=send;SharedAccessKey=k');
SELECT ces.create_credential('c', secret => :'string' || ';' || :'string');
SELECT ces.create_credential('c', secret => :'string' || ';EntityPath=ordersSharedAccessKey=k');
SELECT ces.create_credential('c', 'Managed Identity', 'secret');
SELECT ces.create_credential('c', 'Managed Identity', client_id => 'my-app');
SELECT ces.create_credential('c', 'Client Secret', 's', client_id => :'guid');
SELECT ces.create_credential('c', 'Client Secret', 's', tenant_id => '../other', client_id => :'guid');
SELECT ces.create_credential('c', 'alice', 'pw', tenant_id => :'guid');
SELECT ces.create_credential('c', 'alice', 'pw', mechanism => 'GSSAPI');
SELECT ces.create_credential('c', 'alice', 'pw', ca_certificate => 'ca.pem');
SELECT ces.create_credential('c', 'alice', 'pw', ca_certificate => :'pem', tls => 0);
SELECT ces.create_credential('c', 'Client Certificate', :'private', certificate => :'pem' || :'private');
SELECT ces.create_credential('c', 'Client Certificate', replace(:'private', 'PRIVATE', 'ENCRYPTED PRIVATE'), certificate => :'pem');
SELECT ces.alter_credential('c', secret => 'new');
SELECT ces.alter_credential('key', 'Client Secret', tenant_id => :'guid', client_id => :'guid');
SELECT ces.drop_credential('c');
SELECT ces.drop_credential('c', if_exists => true);

-- NULL keeps a setting, and '' clears it.  Plain text ends with the emulator's string.
SELECT ces.alter_credential('KEY', identity => 'other'),
       ces.alter_credential('scram', ca_certificate => '', tls => false),
       ces.alter_credential('string', secret => :'key'),
       ces.alter_credential('emulator', secret => :'string'),
       ces.alter_credential('app', 'Managed Identity');
SELECT count(ces.drop_credential(name)) FROM unnest('{string as identity, string of SQL Server, machine, pod, mutual, tls}'::text[]) AS name;
TABLE shown;

SELECT count(ces.drop_credential(credential_name)) FROM ces.credentials;
SELECT count(*) FROM ces.credential_secret;
