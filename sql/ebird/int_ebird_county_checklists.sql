-- One row per county and month with checklists in the study.
select
    region,
    county,
    month,
    count(distinct copy_id) as n_checklists,
    count(distinct observer_id) as n_observers,
    min(file) as sampling_file
from int_ebird_unit_copies
group by region, county, month
