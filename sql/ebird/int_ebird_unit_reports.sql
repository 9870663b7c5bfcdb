-- One row per observation file, region and month in which the file has rows on some checklists.
select file, region, month, sum(n_reporting) as n_checklists
from int_ebird_county_reports
group by file, region, month
