-- One row per AOU code in the count files.
select aou, count(*) as n_rows
from bbs_count_rows
where problem is null
group by aou
