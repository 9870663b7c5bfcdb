-- One row per copy of a checklist that passes the filters, deduplicated across downloads.
with passing as (
    select distinct * exclude (failed_filter)
    from int_ebird_checklist_filter_status
    where failed_filter is null
),

-- Files of one release agree. If they do not, the choice must not depend on their order.
conflicting as (
    select copy_id
    from passing
    group by copy_id
    having count(*) > 1
)

select *
from passing
anti join conflicting using (copy_id)
union all
select unnest(min(passing))
from passing
semi join conflicting using (copy_id)
group by copy_id
