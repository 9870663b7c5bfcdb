-- One row per region and month with checklists in the study.
select region, month, sum(n_checklists) as n_checklists, min(sampling_file) as sampling_file
from int_ebird_county_checklists
group by region, month
