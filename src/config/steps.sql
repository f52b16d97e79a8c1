-- One change to the configuration.  The first six fields are a row of ces.apply().

CREATE TYPE ces_internal.step AS (
    action text,        -- enable, create, change or remove
    kind text,          -- feature, stream group, table, pattern, patterns (all of a group's) or capture instance
    name text,          -- of the feature, the group or the instance
    object_name text,
    settings jsonb,     -- what is created, or the differences; a change that has none is not shown
    discards text,      -- what would be lost
    path text,          -- the place in the document
    relid regclass,
    entry jsonb,        -- the routine's arguments
    replaces boolean,   -- the group or the instance cannot be changed in place
    pattern text        -- by which a table comes
);

CREATE FUNCTION ces_internal.new_step(action text, kind text, name text, relid regclass DEFAULT NULL, settings jsonb DEFAULT NULL,
                                      entry jsonb DEFAULT NULL, discards text DEFAULT NULL, replaces boolean DEFAULT false,
                                      pattern text DEFAULT NULL)
RETURNS ces_internal.step STABLE
RETURN (action, kind, name, relid::text, settings, discards, entry->>'path', relid, entry - 'path', replaces, pattern)::ces_internal.step;

CREATE FUNCTION ces_internal.may_discard(document jsonb, name text) RETURNS boolean STABLE
RETURN CASE jsonb_typeof(document->'discard')
           WHEN 'array' THEN EXISTS (SELECT FROM jsonb_array_elements_text(document->'discard') AS n
                                     WHERE ces_internal.fold((ces_internal.split_names(n, ''))[1]) = ces_internal.fold(name))
           ELSE (document->'discard')::boolean IS TRUE END;

CREATE FUNCTION ces_internal.refuse_loss(s ces_internal.step) RETURNS void STABLE
RETURN ces_internal.fail(
    'object_not_in_prerequisite_state', NULL,
    format('cannot %s %s without discarding %s', (s).action,
           CASE (s).kind WHEN 'table' THEN format('table %s from stream group "%s"', (s).object_name, (s).name)
                         ELSE format('%s "%s"', (s).kind, (s).name) END, (s).discards),
    CASE WHEN (s).kind <> 'capture instance' THEN 'Wait for delivery; ces.status says what a group needs. '
         WHEN (s).action = 'change' THEN format('An instance cannot change its %s. Add a second one for the table, and remove this one once its readers have moved. ',
                                                array_to_string(ces_internal.key_names((s).settings), ' or '))
         ELSE '' END
    || format('To go ahead all the same, put "discard": %s in the document.', jsonb_build_array(ces_internal.name_text((s).name))));
