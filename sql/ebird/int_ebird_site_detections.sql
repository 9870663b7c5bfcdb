-- One row per state and half-degree square with complete checklists in the study.
select
    regexp_extract(region, '^[^-]*(-[^-]+)?') as state,
    avg(longitude) as longitude,
    avg(latitude) as latitude,
    count(*) as n_surveys,
    count(*) filter (copy_id in (select copy_id from int_ebird_species_records)) as n_detections
from ebird_sampling_rows
where problem is null
    and is_complete
    and is_stationary is not null
    and year(date) between $first_year and $last_year
group by state, floor(2 * longitude), floor(2 * latitude)
order by state, latitude, longitude
