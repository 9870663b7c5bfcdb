-- One row per route of the study, except in states with count rows but no detection of the species.
-- Such a state is in the extract, whether or not it has the species.
with routes as (
    select
        regexp_extract(route_id, '^\d+-\d+') as state,
        any_value(longitude) as longitude,
        any_value(latitude) as latitude,
        count(*) as n_surveys,
        count(*) filter (count > 0) as n_detections
    from int_bbs_species_runs
    where year >= $first_separated_year
    group by route_id
)

select *
from routes
qualify sum(n_detections) over (partition by state) > 0 or state not in (
    select printf('%d-%02d', country, state) from bbs_count_rows where problem is null
)
order by state, latitude, longitude
