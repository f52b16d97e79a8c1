-- What src/ddl/ calls, and the rules for DDL that hold whichever feature tracks a table.

-- Returns the features whose rules apply.  One that needs a restart is left out: it has a gap
-- already, and its guards would be in pg_restore's way.
CREATE FUNCTION ces_internal.guarded_features() RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT name FROM ces_internal.feature_state WHERE problem IS NULL);
END $$;

-- statement.c calls table_shape() by this name, which the library and the SQL of every release know.
CREATE FUNCTION ces_internal.picture(relation oid) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN ces_internal.table_shape(relation); END $$;

-- Returns the label of a tracker that guards the noted table, or NULL.
CREATE FUNCTION ces_internal.guarding_tracker(note jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT ces_internal.tracker_label(t->>'feature', t->>'name')
            FROM jsonb_array_elements(note->'trackers') AS t WHERE note->'guarded' ? (t->>'feature') LIMIT 1);
END $$;

-- Returns whether the noted table is guarded, and all of its trackers make do with its key.
CREATE FUNCTION ces_internal.is_tracked_by_key(note jsonb) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ces_internal.guarding_tracker(note) IS NOT NULL
           AND (SELECT bool_or(needs_full_identity) FROM ces_internal.trackers_of((note->>'relid')::oid)) IS FALSE;
END $$;

CREATE FUNCTION ces_internal.keep_fully_logged(note jsonb) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    relid regclass := (note->>'relid')::oid;
BEGIN
    IF note->>'intent' IN ('weaken identity', 'drop index') AND ces_internal.is_tracked_by_key(note) THEN
        PERFORM ces_internal.guard_key_identity(note);
    ELSIF note->>'intent' IN ('weaken identity', 'set unlogged', 'leave heap') AND ces_internal.guarding_tracker(note) IS NOT NULL THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', CES_ERROR_SCHEMA_CHANGE,
                                  format(CASE note->>'intent' WHEN 'set unlogged' THEN 'cannot make table %s unlogged'
                                              WHEN 'leave heap' THEN 'cannot change the access method of table %s'
                                              ELSE 'cannot weaken the replica identity of table %s' END
                                         || ', which is tracked by %s', relid, ces_internal.guarding_tracker(note)),
                                  'Tracking reads whole old and new rows from the log. Stop tracking the table first.');
    END IF;
END $$;

CREATE FUNCTION ces_internal.keep_writable(root regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    member regclass;
    obstacle text;
BEGIN
    FOR member IN SELECT relid FROM ces.tracked_relation JOIN pg_class ON oid = relid
                  WHERE relid = ANY (ARRAY(SELECT ces_internal.family(root))) AND relreplident = 'f' LOOP
        obstacle := ces_internal.write_obstacle(member);
        IF obstacle IS NOT NULL THEN
            PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL,
                                      format('a publication would make updates and deletes of tracked table %s fail', member),
                                      'Tracking needs REPLICA IDENTITY FULL. ' || obstacle || ' Publish all of the table''s columns.');
        END IF;
    END LOOP;
END $$;

-- Only a column list or a generated column can be at odds with a full identity.
CREATE FUNCTION ces_internal.check_publication(publication text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF ces_internal.guarded_features() <> '{}' THEN
        PERFORM ces_internal.keep_writable(p.relid) FROM pg_get_publication_tables(publication) AS p
        WHERE p.relid IN (SELECT prrelid FROM pg_publication_rel WHERE prattrs IS NOT NULL)
           OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = p.relid AND attgenerated <> '');
    END IF;
END $$;

-- Judges a truncation or a partition switch, in which rows come or go without being logged one by
-- one.  "is_too_late" means that part of the statement has committed.
CREATE FUNCTION ces_internal.guard_rows(ddl ces_internal.ddl, tracker ces.tracker, change jsonb,
                                        is_too_late boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    verb text := lower(split_part(change->>'operation', '_', 1));
    action text := concat(verb, CASE WHEN change ? 'partition' THEN format(' partition %I.%I of', change->>'partition_schema',
                                                                           change->>'partition') END,
                          ' table ', ces_internal.ddl_table(ddl));
    is_stream boolean := ddl.feature = 'stream';
    is_announced boolean := is_stream AND ces_internal.announces_ddl(ddl.relid, tracker.name);
    has_rows boolean := change->'has_rows';
BEGIN
    -- A mirrored table is sent again.  That brings rows, and with the snapshot's events it takes them away too.
    IF is_announced AND ces_internal.is_mirrored(ddl.relid, tracker.name)
       OR verb = 'attach' AND tracker.allow_partition_switch AND is_stream AND ces_internal.is_mirrored(ddl.relid, tracker.name) THEN
        RETURN;
    ELSIF verb = 'truncate' AND NOT is_announced THEN
        PERFORM ces_internal.refuse_ddl(ddl, tracker.name,
                                        CASE WHEN is_stream THEN CES_ERROR_TRUNCATE_STREAMED ELSE CES_ERROR_TRUNCATE_CAPTURED END,
                                        action,
                                        concat('Use DELETE', CASE WHEN is_stream THEN ', or stream the table with ddl_events => 1' END, '.'));
    ELSIF verb = 'truncate' AND has_rows THEN
        PERFORM ces_internal.refuse_ddl(ddl, tracker.name, CES_ERROR_TRUNCATE_STREAMED, action,
                                        'A trigger or a subscription wrote new rows before the truncation could be announced. Use DELETE.');
    ELSIF has_rows AND (tracker.allow_partition_switch OR is_announced OR is_too_late) THEN
        PERFORM ces_internal.record_ddl_gap(ddl, tracker.name, action);
    ELSIF has_rows THEN
        PERFORM ces_internal.refuse_ddl(ddl, tracker.name,
                                        CASE WHEN is_stream THEN CES_ERROR_PARTITION_SWITCH
                                             WHEN verb = 'attach' THEN CES_ERROR_CDC_SWITCH_IN ELSE CES_ERROR_CDC_SWITCH_OUT END,
                                        action,
                                        'The partition has rows. Move them with INSERT and DELETE, or track the table with allow_partition_switch => 1.');
    END IF;
END $$;

-- Applies the shared rules to the changes to one tracked table, and tells its features of them.
CREATE FUNCTION ces_internal.report_ddl(root regclass, note jsonb, changes jsonb[], statement text, issuer oid,
                                        is_done boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    names jsonb := CASE WHEN (note->>'relid')::oid = root THEN note ELSE ces_internal.table_shape(root) END;
    ddl ces_internal.ddl := (root, names->>'schema', names->>'name', NULL::text, btrim(statement, E' \t\r\n'),
                             issuer::regrole, false, is_done, changes);
    is_too_late boolean := is_done AND note->>'intent' IN ('detach concurrently', 'finish detaching');
BEGIN
    FOR ddl.feature IN SELECT DISTINCT feature FROM ces.tracker WHERE relid = root ORDER BY 1 LOOP
        ddl.is_guarded := note->'guarded' ? ddl.feature;
        PERFORM ces_internal.guard_rows(ddl, t, c, is_too_late)
        FROM ces.tracker AS t, unnest(changes) AS c WHERE t.relid = root AND t.feature = ddl.feature AND c ? 'has_rows';
        PERFORM ces_internal.tell_feature(ddl);
    END LOOP;
END $$;

-- Returns the tracked tables at or above the noted one.
CREATE FUNCTION ces_internal.noted_roots(note jsonb) RETURNS SETOF regclass IMMUTABLE ROWS 1
BEGIN ATOMIC
    SELECT DISTINCT (t->>'relid')::oid FROM jsonb_array_elements(note->'trackers') AS t;
END;

-- Returns the note, for finish_ddl().  The first two arguments come from the latest snapshot, which
-- the rest of our SQL does not get under REPEATABLE READ.  See statement.h for the intents.
CREATE FUNCTION ces_internal.note_ddl(shape jsonb, guarded text[], intent text, subject text, new_type text,
                                      statement text, issuer oid) RETURNS jsonb
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    relid regclass := (shape->>'relid')::oid;
    note jsonb := shape || jsonb_build_object('guarded', guarded, 'intent', intent, 'subject', subject,
                                                'new_type', new_type);
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
       AND shape IS DISTINCT FROM ces_internal.table_shape(relid) THEN
        PERFORM ces_internal.fail('serialization_failure', NULL,
                                  format('could not serialize access due to a concurrent change to tracked table %s', relid),
                                  'The transaction might succeed if retried.');
    END IF;
    PERFORM ces_internal.keep_fully_logged(note);
    note := note || jsonb_build_object('key_fields', CASE WHEN intent IS DISTINCT FROM 'drop' THEN ces_internal.key_fields(relid) END);

    -- This is the last moment at which a change table's grants can be judged by its source.
    IF intent = 'drop' THEN
        PERFORM ces_internal.follow_source_owner(source, change_table) FROM ces.capture_instance
        WHERE source = relid AND EXISTS (SELECT FROM pg_class WHERE oid = change_table);
    END IF;
    IF intent = 'drop' AND EXISTS (SELECT FROM ces_internal.noted_roots(note) AS root WHERE root <> relid) THEN
        note := note || jsonb_build_object('has_rows', ces_internal.stores_rows(relid));
    END IF;
    IF intent IS NOT NULL THEN
        PERFORM ces_internal.report_ddl(root, note, ARRAY[change], statement, issuer, false)
        FROM ces_internal.noted_roots(note) AS root, ces_internal.foreseen_change(root, note) AS change
        WHERE change IS NOT NULL;
    END IF;
    RETURN note;
END $$;

-- "own" are the notes of the table itself, and "all_notes" those and its partitions'.
CREATE FUNCTION ces_internal.finish_table_ddl(root regclass, own jsonb[], all_notes jsonb[], statement text,
                                              issuer oid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    note jsonb := coalesce(own[1], all_notes[1]);
    changes jsonb[] := ARRAY(SELECT ces_internal.table_changes(own) WHERE own IS NOT NULL);
    operations text[] := ARRAY(SELECT c->>'operation' FROM unnest(changes) AS c);
BEGIN
    IF operations <> '{DROP_TABLE}' THEN
        changes := changes || ARRAY(SELECT ces_internal.row_changes(root, all_notes));
    END IF;
    IF operations && '{ADD_COLUMN, RENAME_TABLE}' AND ces_internal.guarding_tracker(note) IS NOT NULL THEN
        PERFORM ces_internal.keep_writable(root);
    END IF;
    IF own IS NOT NULL OR changes <> '{}' THEN
        PERFORM ces_internal.report_ddl(root, note, changes, statement, issuer, true);
    END IF;
END $$;

-- Keeps ces.tracker and ces.tracked_relation in step.  With the guards off, a new partition is left
-- to resume_tracking(), since it may be one that cannot be tracked.
CREATE FUNCTION ces_internal.follow_ddl(note jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    member regclass := (note->>'relid')::oid;
BEGIN
    IF note->>'intent' = 'drop' THEN
        DELETE FROM ces.tracker WHERE relid = member;
        DELETE FROM ces.tracked_relation WHERE relid = member;
    ELSIF note->>'intent' LIKE '%detach%' OR note->>'intent' = 'attached' AND ces_internal.guarding_tracker(note) IS NOT NULL THEN
        PERFORM ces_internal.apply_tracking(member);
        PERFORM ces_internal.keep_writable(member) WHERE note->>'intent' = 'attached';
    ELSE
        UPDATE ces.tracked_relation AS t SET identity_index = x.relname
        FROM jsonb_array_elements(note->'indexes') AS i JOIN pg_class AS x ON x.oid = (i->>'oid')::oid
        WHERE t.relid = member AND t.identity_index = i->>'index' AND t.identity_index <> x.relname;
        PERFORM ces_internal.follow_key_identity(note) WHERE ces_internal.is_tracked_by_key(note);
    END IF;
END $$;

-- See apply_tracking() for the settings, here and on note_ddl().
CREATE FUNCTION ces_internal.finish_ddl(notes jsonb[], statement text, issuer oid) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM ces_internal.finish_table_ddl(root, array_agg(n ORDER BY place) FILTER (WHERE (n->>'relid')::oid = root),
                                          array_agg(n ORDER BY place), statement, issuer)
    FROM unnest(notes) WITH ORDINALITY AS u (n, place), ces_internal.noted_roots(n) AS root
    GROUP BY root ORDER BY min(place);
    PERFORM ces_internal.guard_deletes(notes);
    PERFORM ces_internal.follow_ddl(n) FROM unnest(notes) AS n;
    PERFORM ces_internal.list_naming_columns((n->>'relid')::oid) FROM unnest(notes) AS n;

    -- Without this word, decode/missed.c takes the transaction for one that ran while we were not loaded.
    PERFORM ces_internal.send_control('guarded', NULL, NULL, NULL, NULL, NULL);
END $$;

-- hypertable.c calls this at the end of a transaction that may have made one.
CREATE FUNCTION ces_internal.check_hypertables() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF ces_internal.is_superusers_table('_timescaledb_catalog.hypertable') THEN
        PERFORM ces_internal.fail('wrong_object_type', CES_ERROR_UNSUPPORTED_TABLE,
                                  format('cannot make tracked table %s a TimescaleDB hypertable', t.relid),
                                  'Its chunks would change where ces cannot see it. Stop tracking the table first.')
        FROM ONLY _timescaledb_catalog.hypertable AS h
        JOIN ces.tracked_relation AS t ON t.relid = to_regclass(format('%I.%I', h.schema_name, h.table_name));
    END IF;
END $$;
