-- name: changes
with chosen as (
    select history.id, run_id, started_at, source,
           count(*) over () as total,
           row_number() over (order by run_id desc, kind <> 'edited', kind = 'added', url) as place
    from kb_history history join kb_runs run on run.id = run_id
    where source = coalesce(%(source)s, source) and case
        when %(run_id)s::bigint is not null then run_id = %(run_id)s
        when %(since)s::timestamptz is not null then started_at >= %(since)s
        else run_id in (
            select max(id) from kb_runs
            where exists (select from kb_history where run_id = kb_runs.id) group by source
        )
    end
)
select total, old_markdown,
       -- The text of an added page is not stored twice: it is the page's, or its next copy's.
       case when kind = 'added' then coalesce(
           (select later.old_markdown from kb_history later
            where later.old_url = history.url and later.id > history.id order by later.id limit 1),
           (select markdown from kb_pages where url = history.url)
       ) else new_markdown end,
       chosen.run_id, started_at, source, kind, url, title,
       case when kind = 'moved' then old_url else '' end, reason
from chosen join kb_history history using (id)
where place <= %(limit)s order by place;

-- name: old_copies
select distinct on (old_url)
       old_url, source, title, old_version, old_markdown, old_anchors, old_fingerprint
from kb_history history join kb_runs run on run.id = run_id
where started_at >= %(since)s and old_markdown is not null and (
    old_url = any(%(urls)s::text[])
    -- A page that moved unchanged lost nothing.
    or (run_id = %(run_id)s and (kind <> 'moved' or new_markdown is not null))
)
order by old_url, history.id desc;

-- name: dependants
select distinct url::text from kb_pages, jsonb_each_text(ceded) holder
where ceded <> '{}' and holder.value = any(%(urls)s::text[]);

-- name: mark_restored
update kb_pages set restored = true, overruled = %(overruled)s where url = %(url)s;
