-- One row per eBird observer, cell in the range and year: the input of the conditional trend test.
with checklist_counts as (
    select
        ebird_checklists.cell_id,
        ebird_checklists.observer_id,
        ebird_checklists.year,
        ebird_checklists.is_stationary,
        floor(log2(greatest(ebird_checklists.duration_min, 8))) as duration_class,
        coalesce(ebird_detections.count, 0) as count
    from ebird_checklists
    anti join ebird_excluded_checklists using (checklist_id)
    semi join survey_positions using (latitude, longitude)
    semi join range_cells using (cell_id)
    left join ebird_detections using (checklist_id)
    where ebird_detections.checklist_id is null or ebird_detections.count is not null
),

-- Counts are not proportional to duration, so a checklist's effort is the species' reporting rate
-- for its protocol and duration_class. It is scaled by 1e6 to an integer, so that sums do not
-- depend on row order.
reporting_rates as (
    select
        is_stationary,
        duration_class,
        ceil(1e6 * (count(*) filter (count > 0) + 0.5) / (count(*) + 1))::bigint as effort
    from checklist_counts
    group by is_stationary, duration_class
)

select
    checklist_counts.cell_id as location,
    checklist_counts.observer_id as observer,
    checklist_counts.year as time,
    sum(checklist_counts.count)::bigint as count,
    sum(reporting_rates.effort)::bigint as effort,
    count(*) as n_rows
from checklist_counts
inner join reporting_rates using (is_stationary, duration_class)
group by checklist_counts.cell_id, checklist_counts.observer_id, checklist_counts.year
order by checklist_counts.cell_id, checklist_counts.observer_id, checklist_counts.year
