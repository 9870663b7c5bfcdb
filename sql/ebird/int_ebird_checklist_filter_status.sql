-- One row per well-formed sampling row, with the name of the first filter that it fails, if any.
select
    * exclude (file, line, problem, region, is_complete),
    case
        when year(date) not between $first_year and $last_year then 'year'
        when 100 * month(date) + day(date) not in (select unnest($season_days)) then 'season'
        when not is_complete then 'complete'
        when is_stationary is null then 'protocol'
        when duration_min + clock_seconds + distance_km + n_observers is null then 'effort'
        when duration_min >= $max_duration_min then 'duration'
        when distance_km >= $max_distance_km then 'distance'
        when n_observers >= $max_observers then 'observers'
    -- An enum takes 1 byte per row, a string 16.
    end::enum('year', 'season', 'complete', 'protocol', 'effort', 'duration', 'distance', 'observers')
        as failed_filter
from ebird_sampling_rows
where problem is null
