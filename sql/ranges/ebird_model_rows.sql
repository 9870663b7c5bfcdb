-- One row per checklist given to the model.
select *
from ebird_checklists
inner join int_ebird_subsample using (checklist_id)
