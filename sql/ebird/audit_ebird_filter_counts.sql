-- One row per filter that some sampling row fails first; null for the rows that pass.
select failed_filter, count(*) as n_rows
from int_ebird_checklist_filter_status
group by failed_filter
