-- One row per route. Its position is null if duplicate lines conflict.
select
    country,
    state,
    route,
    count(*) as n_rows,
    case when count(distinct (latitude, longitude)) = 1 then min(latitude) end as latitude,
    min(longitude) as longitude,
    bool_or(is_water_route) as is_water_route
from bbs_route_rows
where problem is null
group by country, state, route
