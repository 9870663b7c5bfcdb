-- One row per position of a checklist. Most are shared by many.
select distinct longitude, latitude
from int_ebird_selected_copies
