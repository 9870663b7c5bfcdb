-- One row: how many copies pass, how many checklists they make, and how many are BBS stops.
select
    (select count(*) from int_ebird_passing_copies) as n_copies,
    count(*) as n_checklists,
    count(*) filter (is_bbs_stop) as n_bbs_stops
from int_ebird_selected_copies
