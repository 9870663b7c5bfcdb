-- One row per well-formed line of the Weather file, with the first filter that it fails, if any.
with first_years as (
    select observer_id, min(year) as first_year
    from bbs_run_rows
    group by observer_id
),
runs as (
    select
        *,
        -- Keep one of identical duplicates, and none of conflicting duplicates.
        row_number() over (run order by date, line_number) = 1
            and count(distinct (observer_id, is_acceptable)) over run = 1 as is_unique_run,
        state_has_rows or max(n_species) over (partition by state_id) = 0 as is_state_counted
    from int_bbs_rows_per_run
    window run as (partition by country, state, route, run_protocol, year)
)
select
    runs.state_id,
    printf('%s-%03d', runs.state_id, runs.route) as route_id,
    runs.run_protocol,
    runs.observer_id,
    runs.year,
    runs.date,
    -- In a runs file that starts after 1966, no observer of its first year is known to be new.
    runs.year = first_years.first_year
        and (runs.year = 1966 or runs.year > min(runs.year) over ()) as is_first_year,
    routes.latitude,
    routes.longitude,
    routes.cell_id,
    case
        when not runs.is_unique_run then 'listed once'
        when not runs.is_acceptable then 'acceptable'
        when runs.year not between $first_year and $last_year then 'in the study years'
        when routes.cell_id is null then 'route has a position'
        when routes.is_water_route and $drop_water_routes then 'not a water route'
        when case bbs_coverage.zero_fill_scope
            when 'all runs' then true
            when 'counted states' then runs.is_state_counted
            when 'counted runs' then runs.n_rows > 0 or (runs.n_species = 0 and runs.state_has_rows)
        end is not true then 'covered by a count file'
    end as failed_filter
from runs
inner join first_years using (observer_id)
left join int_bbs_routes as routes using (country, state, route)
cross join bbs_coverage
