-- One row: the checklist counts after the species' limits and the region, range, X-count and subsampling filters.
select
    (select count(*) from ebird_checklists) as n_filtered,
    (
        select count(*) from ebird_checklists anti join ebird_excluded_checklists using (checklist_id)
    ) as n_within_limits,
    (
        select count(*)
        from ebird_checklists
        anti join ebird_excluded_checklists using (checklist_id)
        semi join survey_positions using (latitude, longitude)
    ) as n_mapped,
    count(*) as n_in_range,
    count(count) as n_counted,
    (select count(*) from int_ebird_subsample) as n_kept
from int_ebird_zero_filled
