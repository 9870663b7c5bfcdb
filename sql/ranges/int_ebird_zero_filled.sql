-- One row per filtered checklist in the species' range. The count is null for an X.
select
    checklist_id,
    ebird_checklists.hex_id,
    ebird_checklists.year,
    ebird_checklists.week,
    if(ebird_detections.checklist_id is null, 0, ebird_detections.count) as count
from ebird_checklists
anti join ebird_excluded_checklists using (checklist_id)
semi join survey_positions using (latitude, longitude)
semi join range_cells using (cell_id)
left join ebird_detections using (checklist_id)
