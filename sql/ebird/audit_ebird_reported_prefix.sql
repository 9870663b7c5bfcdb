-- One row: the checklists up to the last one with a row, in order of county or of id if that is fewer.
with checklists as (
    select distinct county, month // 100 as year, copy_id
    from int_ebird_unit_copies
    semi join covered_units using (region, month)
),

last_report as (
    select max(copy_id) as copy_id, max((county, year)) as county_year
    from checklists
    where copy_id in (select copy_id from ebird_observation_rows where file = $file)
)

select
    least(
        count(*) filter (checklists.copy_id <= last_report.copy_id),
        count(*) filter ((checklists.county, checklists.year) <= last_report.county_year)
    ) as n_checklists
from checklists
cross join last_report
