-- One row per filtered checklist that reports the species. The count is that of the
-- lowest-numbered copy that reports it, even if that is an X.
with first_reports as (
    select checklist_id, arg_min_null(count, copy_id) as count
    from int_ebird_copy_counts
    group by checklist_id
)

select checklist_id, ebird_checklists.cell_id, ebird_checklists.year, first_reports.count
from ebird_checklists
inner join first_reports using (checklist_id)
