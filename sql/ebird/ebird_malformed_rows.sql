-- One row per malformed line of an eBird file.
select file, line, problem
from ebird_sampling_rows
where problem is not null
union all
select file, line, problem
from ebird_observation_rows
where problem is not null
