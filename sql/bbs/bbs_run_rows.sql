-- One row per line of the Weather file.
select
    file,
    line_number,
    problem,
    CountryNum::integer as country,
    StateNum::integer as state,
    Route::integer as route,
    RPID::integer as run_protocol,
    Year::integer as year,
    ObsN::bigint as observer_id,
    RunType = 1 as is_acceptable,
    try(make_date(Year::integer, Month::integer, Day::integer)) as date,
    TotalSpp::integer as n_species
from stg_bbs_fields
