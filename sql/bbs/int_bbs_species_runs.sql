-- One row per run of the study, with the species' forms summed: 0 with no row, null if one is unknown.
with totals as (
    select
        route_id,
        run_protocol,
        year,
        case when count(count) = count(*) then sum(count) end as count
    from int_bbs_count_filter_status
    where failed_filter is null
    group by route_id, run_protocol, year
)
select bbs_runs.*, case when totals.route_id is null then 0 else totals.count end as count
from bbs_runs
left join totals using (route_id, run_protocol, year)
