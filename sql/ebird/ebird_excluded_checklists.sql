-- One row per checklist that only another species' season or effort limits admit.
select checklist_id
from ebird_checklists
where 100 * month(date) + day(date) not in (select unnest($season_days))
    or duration_min >= $max_duration_min
    or distance_km >= $max_distance_km
    or n_observers >= $max_observers
