-- One row per line of the Routes file.
select
    file,
    line_number,
    problem,
    CountryNum::integer as country,
    StateNum::integer as state,
    Route::integer as route,
    Latitude as latitude,
    Longitude as longitude,
    coalesce(RouteTypeID = 2, false) as is_water_route
from stg_bbs_fields
