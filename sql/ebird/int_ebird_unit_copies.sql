-- One row per sampling row that could become a zero, with its state (or county) and month.
select
    file,
    copy_id,
    observer_id,
    region as county,
    if($by_county, region, regexp_extract(region, '^[^-]*(-[^-]+)?')) as region,
    (100 * year(date) + month(date))::integer as month
from ebird_sampling_rows
where problem is null
    and is_complete
    and is_stationary is not null
    and year(date) between $first_year and $last_year
    and month(date) in (select unnest($season_months))
