-- One row per line of a count file. A state file has SpeciesTotal, a 50-stop file Stop1 to Stop50.
select
    file,
    line_number,
    problem,
    CountryNum::integer as country,
    StateNum::integer as state,
    Route::integer as route,
    RPID::integer as run_protocol,
    Year::integer as year,
    AOU::integer as aou,
    case when problem is null then list_sum(subtotals)::integer end as count
from (select *, [*columns('^(SpeciesTotal|Stop\d+)$')] as subtotals from stg_bbs_fields)
