-- One row per county and year that a file covers: its complete checklists, and how many have a row.
select
    county as region,
    month // 100 as year,
    sum(n_checklists)::bigint as n_checklists,
    coalesce(sum(n_reporting), 0)::bigint as n_reporting,
    max(n_observers) as n_observers
from int_ebird_county_checklists
semi join covered_units using (region, month)
left join (from int_ebird_county_reports where file = $file) using (region, county, month)
group by county, year
order by county, year
