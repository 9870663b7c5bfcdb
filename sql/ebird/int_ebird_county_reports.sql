-- One row per observation file, county and month in which the file has rows on some checklists.
with reporting as (
    select distinct file, copy_id
    from ebird_observation_rows
)

select reporting.file, region, county, month, count(distinct copy_id) as n_reporting
from reporting
inner join int_ebird_unit_copies using (copy_id)
group by reporting.file, region, county, month
