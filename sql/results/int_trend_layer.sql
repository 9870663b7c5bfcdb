-- One row per row of regional_trends, with the region's outline (null for a whole range).
select regional_trends.*, region_outlines.outline_wkt
from regional_trends
left join region_outlines using (region_type, region)
where list_contains($species, species)
order by species, model, region_type, region, start_year, end_year
