-- One row per checklist given to the species' model.
select $species as species, checklist_id, count
from ebird_model_rows
