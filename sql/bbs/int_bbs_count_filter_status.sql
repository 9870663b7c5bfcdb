-- One row per count row that is of the species, or whose code is unreadable and so might be,
-- with the first filter that it fails, if any.
with counts as (
    select
        printf('%d-%02d-%03d', country, state, route) as route_id,
        run_protocol,
        year,
        problem,
        -- Null if a line is malformed, or duplicated with a different count.
        case when min(count) over entry = max(count) over entry then count end as count,
        row_number() over (entry order by problem nulls first) = 1 as is_first_copy
    from bbs_count_rows
    where aou in (select unnest($aou_codes)) or aou is null
    window entry as (partition by country, state, route, run_protocol, year, aou)
)
select
    counts.*,
    case
        when not counts.is_first_copy then 'listed once'
        when bbs_runs.route_id is null then 'on a run of the study'
    end as failed_filter
from counts
left join bbs_runs using (route_id, run_protocol, year)
