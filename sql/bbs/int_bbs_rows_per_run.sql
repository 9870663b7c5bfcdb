-- One row per well-formed line of the Weather file, with the number of count rows that its run has.
with run_totals as (
    select country, state, route, run_protocol, year, count(distinct aou) as n_rows
    from bbs_count_rows
    group by country, state, route, run_protocol, year
),
states_with_rows as (
    select distinct country, state from run_totals
)
select
    runs.*,
    printf('%d-%02d', runs.country, runs.state) as state_id,
    coalesce(run_totals.n_rows, 0) as n_rows,
    states_with_rows.state is not null as state_has_rows
from bbs_run_rows as runs
left join run_totals using (country, state, route, run_protocol, year)
left join states_with_rows using (country, state)
where runs.problem is null
