-- One row per observation file and taxon in it.
select file, scientific_name, common_name, count(*) as n_rows
from ebird_observation_rows
where problem is null
group by file, scientific_name, common_name
