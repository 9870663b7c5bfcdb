-- One row per BBS route, observer and year: the input of the conditional trend test.
select
    route_id as location,
    observer_id as observer,
    year as time,
    sum(count)::bigint as count,
    count(*) as effort,
    count(*) as n_rows
from bbs_counts
-- Observers detect fewer birds in their first year, which would bias the trend upwards.
where not is_first_year
group by route_id, observer_id, year
order by route_id, observer_id, year
