-- One row per filtered checklist. `count` is 1 if it reports the species, counted or not, else 0.
select
    checklists.latitude,
    checklists.longitude,
    checklists.cell_id,
    checklists.year,
    (ebird_detections.checklist_id is not null)::integer as count
from ebird_checklists as checklists
anti join ebird_excluded_checklists using (checklist_id)
left join ebird_detections using (checklist_id)
