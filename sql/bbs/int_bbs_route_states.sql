-- One row per state and position of a route of the study.
select distinct regexp_extract(route_id, '^\d+-\d+') as state, latitude, longitude
from bbs_runs
